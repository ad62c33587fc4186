// The state machine, the plan, the frame, the tools and the facts.

/** @import {Candidate, Step, Story} from "./story.js" */
import { byId, figure, make } from "./dom.js";

const STATES = {
  INTENT_CLASSIFIED: "Planned",
  OPERATION_POSITIONED: "Positioned",
  TOOL_SELECTED: "Selected",
  TOOL_EXECUTED: "Executed",
  OPERATION_VERIFIED: "Verified",
  INTEGRATED: "Integrated",
  COMPLETE: "Complete",
  HALTED: "Halted",
};

/** @param {Story} story @param {number} at The frame to show. */
export function showPanels(story, at) {
  const states = Object.entries(STATES).map(([state, label]) => {
    const item = make("li", state.toLowerCase(), label);
    item.ariaCurrent = state === story.state ? "step" : null;
    return item;
  });
  byId("states").replaceChildren(...states);
  const current = story.plan.find((step) => !step.isDone);
  byId("plan").replaceChildren(...story.plan.map((step) => planRow(step, step === current)));
  byId("facts-count").textContent = story.factsTotal ? figure(story.factsTotal) : "";
  byId("facts").replaceChildren(...story.facts.map((fact) => make("li", "", fact)));
  showFrame(story, at);
  showTools(story, at === story.frames.length - 1 ? Infinity : (story.frames[at]?.events ?? Infinity));
}

/** @param {Step} step @param {boolean} isCurrent @returns {HTMLElement} */
function planRow({ operation, clause, isDone, items }, isCurrent) {
  const row = make("li", isDone ? "done" : isCurrent ? "now" : "", make("span", "", clause));
  if (items) {
    const bar = make("progress", "");
    [bar.max, bar.value] = [items[1], items[0]];
    row.append(bar, make("code", "dim", items.map(figure).join(" of ")));
  }
  row.append(make("span", "badge", operation.toLowerCase()));
  return row;
}

/** @param {Story} story @param {number} at */
function showFrame({ frames }, at) {
  const [frame, view] = [frames[at], byId("frame")];
  byId("frame-place").textContent = frame ? `${at + 1} of ${frames.length}` : "";
  byId("earlier").toggleAttribute("disabled", at <= 0);
  byId("later").toggleAttribute("disabled", at >= frames.length - 1);
  // Left alone, so that it can be read and scrolled while the run goes on.
  const shown = String(frame?.events);
  if (view.dataset.shown === shown) return;
  view.dataset.shown = shown;
  const { messages = [], tools, reply_start } = frame?.prompt ?? {};
  const more = [
    { role: "tools", content: tools ? JSON.stringify(tools, null, 1) : "" },
    { role: "assistant", content: reply_start ?? "" },
  ];
  const parts = [...messages, ...more].filter(({ content }) => content);
  view.replaceChildren(...parts.flatMap(({ role, content }) => [make("h3", "", role), make("pre", "", content)]));
  view.scrollTop = view.scrollHeight;
}

/** @param {Story} story @param {number} before */
function showTools({ offers }, before) {
  const offer = offers.findLast(({ events }) => events < before)?.offer;
  const { offered = [], rejected = [], rejected_total = 0 } = offer ?? {};
  /** @param {Candidate} tool @returns {HTMLElement} */
  const row = ({ capability_id, score, reason }) => {
    const why = typeof reason === "string" ? reason : JSON.stringify(reason).replace(/[{}"]/g, "");
    const verdict = score === undefined ? make("span", "badge", why) : make("span", "badge ok", `${why} ${score.toFixed(2)}`);
    return make("li", score === undefined ? "dim" : "", make("code", "", capability_id), verdict);
  };
  byId("tools-count").textContent = offer ? `${offered.length} shown, ${rejected_total} rejected` : "";
  byId("tools").replaceChildren(...[...offered, ...rejected].map(row));
}

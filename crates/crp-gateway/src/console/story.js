// What a session's events and snapshots add up to.

/** @import {Prompt, SignedEvent, Snapshot} from "./api.js" */

/**
 * @typedef {{operation: string, clause: string, isDone?: boolean, items?: [number, number]}} Step
 * @typedef {{name: string, detail: string, tone: string}} Line
 * @typedef {{lines: Line[], earlier: number, verdicts: string[]}} Work What one turn did.
 * @typedef {{capability_id: string, score?: number, reason: string | Record<string, unknown>}} Candidate
 * @typedef {{offered: Candidate[], rejected: Candidate[], rejected_total: number}} Offer
 * @typedef {[calls: number, value: number]} Point
 */

const LINES_KEPT = 6;
const FACTS_KEPT = 50;

export class Story {
  state = "";
  calls = 0;
  factsTotal = 0;
  snapshotsRead = 0;
  /** @type {Step[]} */ plan = [];
  /** @type {Work[]} */ turns = [];
  /** @type {string[]} */ facts = [];
  /** @type {Point[]} */ windows = [];
  /** @type {Point[]} */ memory = [];
  /** @type {{events: number, prompt: Prompt}[]} */ frames = [];
  /** @type {{events: number, offer: Offer}[]} */ offers = [];
  /** The calls that had been made by each event. @type {number[]} */ callsAt = [];

  /** @param {SignedEvent} event */
  take(event) {
    this.state = event.state;
    this.#plan(event);
    this.#work(event);
    const { data } = event;
    if (data.type === "model_replied") this.windows.push([this.calls, data.frame_tokens]);
    if (data.type === "tools_offered") {
      const { offered, rejected, rejected_total } = data;
      this.offers.push({ events: event.sequence, offer: { offered, rejected, rejected_total } });
    }
    if (data.type === "observation_stored") {
      this.factsTotal += 1;
      this.facts = [data.summary, ...this.facts].slice(0, FACTS_KEPT);
    }
    this.callsAt.push(this.calls);
  }

  /** Takes a snapshot, unless it is ahead of the events. @param {Snapshot} snapshot @returns {boolean} */
  takeSnapshot({ events, resident_bytes, prompt }) {
    const calls = this.callsAt[events - 1];
    if (calls === undefined) return false;
    if (resident_bytes) this.memory.push([calls, resident_bytes / 2 ** 20]);
    if (prompt) this.frames.push({ events, prompt });
    this.snapshotsRead += 1;
    return true;
  }

  /** @param {SignedEvent} event */
  #plan({ data, detail }) {
    const current = this.plan.find((step) => !step.isDone);
    if (data.type === "intent_classified" && detail !== "resumed") {
      this.plan = data.plan;
      this.turns.push({ lines: [], earlier: 0, verdicts: [] });
    } else if (data.type === "plan_grew") {
      this.plan.splice(data.index, 0, data.step);
    } else if (data.type === "item_ended" && current) {
      current.items = [data.position + 1, data.total];
    } else if (data.type === "integrated") {
      const remaining = data.remaining.join("\n");
      this.plan.forEach((step) => (step.isDone = data.completion > 0 && !remaining.includes(step.clause)));
    }
  }

  /** @param {SignedEvent} event */
  #work({ data }) {
    const work = this.turns.at(-1);
    if (!work) return;
    /** @param {string} name @param {string} detail @param {string} tone */
    const note = (name, detail, tone = "") => {
      if (work.lines.push({ name, detail, tone }) > LINES_KEPT) {
        work.lines.shift();
        work.earlier += 1;
      }
    };
    switch (data.type) {
      case "tool_selected":
      case "result_adopted":
        return note(data.call.tool, JSON.stringify(data.call.arguments));
      case "bearing_taken":
        return note("look-up", `${data.call.tool} ${JSON.stringify(data.call.arguments)}`);
      case "tool_executed":
        this.calls += 1;
        return data.error ? note("failed", data.error, "error") : undefined;
      case "mapping_learnt":
        return note("one template for all items", "the rest need no model", "ok");
      case "checkpoint_resolved":
        return note(data.answer ?? "skipped", `by ${data.reviewer}`, "waiting");
      case "reply_refused":
        return note("asked again", data.reason, "waiting");
      case "policy_warned":
        return note("warning", data.message, "waiting");
      case "result_flagged":
        return data.injection.length ? note("flagged", "a result seems to give instructions", "error") : undefined;
      case "answer_checked":
        work.verdicts = [data.grounding.replace("_", " "), `${data.risk} risk`].map((word) => word.toLowerCase());
    }
  }
}

//! Builds the prompt for a decision, within the budget.

use std::collections::BTreeSet;

use crp_context::{Cue, Input, Part, Unit, compile};
use crp_core::{
    CapabilityDescriptor, CapabilityId, Effect, EventData, ModelReply, ModelRequest, ToolSpec,
    chain::sha256_hex, recovery, schema, text,
};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{
    Advance, Run,
    state::{Awaiting, Decision, Offered},
};
use crate::{
    Environment, FrameCapability, FrameConstraints, GoalCompass, OperationFrame, RequestError,
    Settings, Status, Step, ToolPositioningFrame,
    findings::{Held, Kind, marked},
    frame::{
        moves::Offer,
        prompt::{self, Form},
        signature,
    },
    inventory::path_parameters,
    lesson::{Lesson, Topic},
    listing::mentions,
};

/// The least room that a frame needs beside the user's words.
const MIN_FRAME_TOKENS: usize = 256;
/// A request with more tokens than this has its list left out.
const MAX_LIST_TOKENS: usize = 2048;
/// The bytes of findings that a frame starts from, for each token of the profile's allowance.
const BYTES_PER_TOKEN: usize = 2;
/// A description gets this fraction of those bytes.
const PROSE_SHARE: usize = 12;
/// Below this, a frame drops a tool rather than shrink further.
const MIN_ALLOWANCE: usize = 48;
/// How often the model is asked again for one decision.
pub(super) const MAX_REASKS: usize = 2;

/// In tokens.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub(super) struct Budget {
    pub frame: usize,
    pub reply: usize,
}

impl Budget {
    pub(super) fn new(
        request: &str,
        settings: &Settings,
        env: &Environment<'_>,
    ) -> Result<Self, RequestError> {
        let Settings { profile, window, max_output_tokens, .. } = *settings;
        let reply = max_output_tokens
            .map_or((profile.frame_tokens() / 2).min(window / 4), |most| most.min(window / 2));
        let (tokens, room) =
            ((env.count_tokens)(request), (window - reply).saturating_sub(MIN_FRAME_TOKENS));
        if tokens > room {
            return Err(RequestError::TooLong { tokens, room });
        }
        Ok(Self { frame: (tokens + profile.frame_tokens()).min(window - reply), reply })
    }

    pub(super) fn is_crowded_by(request: &str, settings: &Settings, env: &Environment<'_>) -> bool {
        (env.count_tokens)(request) > MAX_LIST_TOKENS.min(settings.window / 3)
    }
}

/// A decision that is made with the findings in view.
pub(super) struct Prompt {
    pub form: Form,
    pub question: String,
    pub tools: Vec<FrameCapability>,
    pub max_calls: usize,
    /// What is known of the tools' surroundings.
    pub notes: Vec<String>,
    /// What is shown in place of the findings, such as an item of a list.
    pub subject: Option<String>,
    /// Whether to leave out what the runtime opened, whose paths start from another folder than the tool's.
    pub hides_folders: bool,
    /// Whether a small model is first shown how arguments are written.
    pub has_examples: bool,
    pub cue: Cue,
}

impl Prompt {
    pub(super) fn new(form: Form, question: impl Into<String>) -> Self {
        let (tools, notes, subject, cue) = Default::default();
        Self {
            form,
            question: question.into(),
            tools,
            max_calls: 1,
            notes,
            subject,
            hides_folders: false,
            has_examples: false,
            cue,
        }
    }
}

/// A part of a frame's content.
struct Content {
    id: String,
    text: String,
    is_required: bool,
}

impl Run {
    /// The bytes of findings in a frame that has not had to shrink.
    pub(super) fn full_allowance(&self) -> usize {
        self.settings.profile.frame_tokens() * BYTES_PER_TOKEN
    }

    fn allowances(&self) -> impl Iterator<Item = usize> + use<> {
        std::iter::successors(Some(self.full_allowance()), |bytes| {
            Some(bytes * 2 / 3).filter(|&bytes| bytes >= MIN_ALLOWANCE)
        })
    }

    /// Whether the model chooses the second of the topic's labels for `subject`.
    pub(super) fn judge(
        &mut self,
        topic: Topic,
        subject: &str,
        env: &Environment<'_>,
    ) -> Advance<bool> {
        self.judge_within(topic, &|_, _| subject.into(), env)
    }

    /// The same for a subject that has findings in it, at most so many bytes of them.
    pub(super) fn judge_within(
        &mut self,
        topic: Topic,
        subject: &dyn Fn(&Self, usize) -> String,
        env: &Environment<'_>,
    ) -> Advance<bool> {
        let hash = key(&subject(self, self.full_allowance()));
        if let Some(choice) = self.judgements.get(topic, &hash) {
            return Ok(choice);
        }
        let request = |run: &Self, bytes, examples| {
            topic.request(&subject(run, bytes), examples, run.budget.reply)
        };
        self.ask_taught(Decision::Label(topic, hash), &request, env)
    }

    /// Puts `choice` in place of the model's earlier one.
    pub(super) fn overrule(&mut self, topic: Topic, subject: &str, choice: bool) {
        self.judgements.add(topic, key(subject), choice);
    }

    /// A reply with neither label counts as the usual one, unless that would allow a change.
    pub(super) fn on_label(&mut self, topic: Topic, subject: String, reply: &Value) -> Advance {
        let mut choice =
            topic.read(reply).unwrap_or(matches!(topic, Topic::Mandate | Topic::Effect));
        // An answer with a number that no result has is not shown by them.
        if let Some(answer) = reply["answer"].as_str().filter(|_| topic == Topic::Answer) {
            let shown =
                format!("{}{}", self.quoted(|_| true, self.full_allowance()), self.step_words());
            choice &=
                answer.split(|c: char| !c.is_ascii_digit()).all(|number| shown.contains(number));
        }
        self.judgements.add(topic, subject, choice);
        self.journal.note(EventData::Decided {
            topic: topic.to_string(),
            choice: topic.labels()[usize::from(choice)].into(),
        });
        Ok(())
    }

    /// Asks for JSON that satisfies `schema`, after the examples of `lesson`.
    pub(super) fn ask_after<T>(
        &mut self,
        lesson: &Lesson,
        decision: Decision,
        subject: &dyn Fn(&Self, usize) -> String,
        schema: &Value,
        env: &Environment<'_>,
    ) -> Advance<T> {
        let request = |run: &Self, bytes, examples| {
            let refusal =
                run.refusal(bytes).map(|refusal| format!("\n\n{refusal}")).unwrap_or_default();
            lesson.request(
                &(subject(run, bytes) + &refusal),
                examples,
                schema.clone(),
                run.budget.reply,
            )
        };
        self.ask_taught(decision, &request, env)
    }

    /// Findings shrink to a quarter before any example goes.
    fn ask_taught<T>(
        &mut self,
        decision: Decision,
        request: &dyn Fn(&Self, usize, usize) -> ModelRequest,
        env: &Environment<'_>,
    ) -> Advance<T> {
        let least = self.full_allowance() / 4;
        let shrinking =
            self.allowances().take_while(|&bytes| bytes >= least).map(|bytes| (bytes, usize::MAX));
        let smallest = self.allowances().filter(|&bytes| bytes < least).map(|bytes| (bytes, 0));
        for (bytes, examples) in shrinking.chain([(least, 4), (least, 2)]).chain(smallest) {
            let request = request(self, bytes, examples);
            let tokens = prompt::tokens(&request, env.count_tokens);
            if tokens <= self.budget.frame {
                return self.wait(Awaiting::Reply(decision, tokens), Step::Generate(request));
            }
        }
        self.fail_for_room()
    }

    /// The current findings as one text.
    pub(super) fn quoted(&self, wanted: impl Fn(&Held) -> bool, max_bytes: usize) -> String {
        let shown = self.findings.show(
            |held| self.is_shown(held) && wanted(held),
            &self.cue_words(),
            max_bytes,
            false,
        );
        shown.into_iter().map(|(_, text)| text + "\n\n").collect()
    }

    /// The instructions of the servers that have given results, which may say how those are to be read.
    pub(super) fn server_notes(&self, max_bytes: usize, env: &Environment<'_>) -> String {
        let tools = self.changes.tools_run().iter().filter_map(|id| env.inventory.tool(id));
        // Of a server of files they say only how to call it.
        let tools = tools.filter(|tool| path_parameters(tool).next().is_none());
        let notes: BTreeSet<_> =
            tools.filter_map(|tool| env.inventory.server_of(tool)?.instructions.clone()).collect();
        notes.iter().map(|note| marked(text::one_line(note, max_bytes)) + "\n\n").collect()
    }

    /// The words that choose the lines of a long result.
    pub(super) fn cue_words(&self) -> String {
        format!("{} {}", self.task().text, self.goal.request())
    }

    /// A small model is shown only the last result of a chain, and nothing from before a change.
    fn is_shown(&self, held: &Held) -> bool {
        match held.kind {
            Kind::Given => self.is_free() || held.is_partial() && !held.is_used,
            Kind::Binary => !held.is_used,
            Kind::Earlier => self.is_free() || self.findings.current().next().is_none(),
            Kind::Folder
                if held.rows == 0
                    && !self.is_free()
                    && self.task().kind == crate::agenda::TaskKind::Change =>
            {
                false
            }
            _ => !held.is_stale && (self.is_free() || !held.is_used),
        }
    }

    /// Asks `prompt`. With tools, the reply is read as moves.
    pub(super) fn ask<T>(
        &mut self,
        decision: Option<Decision>,
        mut prompt: Prompt,
        env: &Environment<'_>,
    ) -> Advance<T> {
        let shown = self
            .findings
            .all()
            .iter()
            .filter(|held| self.is_shown(held) && prompt.subject.is_none());
        let least =
            shown.map(|held| held.reading.text.len()).sum::<usize>().max(self.full_allowance() / 3);
        let has_examples = prompt.has_examples;
        loop {
            // Examples go before any finding is cut.
            let taught =
                self.allowances().take_while(|&bytes| bytes >= least).map(|bytes| (bytes, true));
            let taught = taught.filter(|_| has_examples);
            for (bytes, is_taught) in taught.chain(self.allowances().map(|bytes| (bytes, false))) {
                prompt.has_examples = is_taught;
                if let Some((request, tokens)) = self.frame_within(&mut prompt, bytes, env) {
                    if let Some(schema) = request.contract.schema() {
                        self.cso.structured_output_contract =
                            Some(format!("json-schema/sha256:{}", sha256_hex(&schema.to_string())));
                    }
                    let tools = prompt
                        .tools
                        .into_iter()
                        .map(|tool| (tool.name, tool.capability_id))
                        .collect();
                    let decision = decision.unwrap_or(Decision::Moves(Offered {
                        tools,
                        moves: prompt.form.offers().to_vec(),
                    }));
                    return self.wait(Awaiting::Reply(decision, tokens), Step::Generate(request));
                }
            }
            if prompt.tools.len() <= 1 {
                return self.fail_for_room();
            }
            prompt.tools.pop();
        }
    }

    fn fail_for_room<T>(&mut self) -> Advance<T> {
        let message = format!(
            "This step does not fit in a frame of {} tokens. Shorten the request, or use a larger model or capability profile.",
            self.budget.frame
        );
        self.end(Status::Failed, "frame_too_large", message)
    }

    /// The request and its tokens, if it fits with `bytes` of findings. The compiler has the last word on what it holds.
    fn frame_within(
        &mut self,
        prompt: &mut Prompt,
        bytes: usize,
        env: &Environment<'_>,
    ) -> Option<(ModelRequest, usize)> {
        let render = |run: &Self, prompt: &Prompt, content: &[Content]| {
            let mut request = prompt::render(
                &run.frame(prompt, content, bytes),
                &prompt.form,
                bytes / PROSE_SHARE,
                run.budget.reply,
            );
            request.reply_start.clone_from(&prompt.cue.reply_start);
            if prompt.has_examples && !run.is_free() && !env.inventory.servers().is_empty() {
                prompt::teach(&mut request, crate::lesson::CALLS);
            }
            let tokens = prompt::tokens(&request, env.count_tokens);
            (tokens <= run.budget.frame).then_some((request, tokens))
        };
        let mut content = self.content(prompt, bytes);
        let (request, tokens) = render(self, prompt, &content)?;

        let (count, relevance) = (env.count_tokens, |rank: usize| 1.0 - rank as f64 / 50.0);
        let words = Part::new(self.goal.request(), count(self.goal.request()));
        let mut input = Input::new(
            Part::new(&request.messages[0].content, 0),
            words,
            crp_context::Budget::new(self.budget.frame),
        );
        for (rank, Content { id, text, is_required }) in content.iter().rev().enumerate() {
            let mut unit = Unit::new(id, text, count(text), relevance(rank));
            (unit.required, unit.evidence_ref) =
                (*is_required, id.starts_with("scr_").then(|| id.clone()));
            if *is_required { &mut input.active_state } else { &mut input.memory_candidates }
                .push(unit);
        }
        for (rank, tool) in prompt.tools.iter().enumerate() {
            let text = signature::describe(
                &ToolSpec::new(&tool.name, &tool.assignment, tool.input_schema.clone()),
                bytes / PROSE_SHARE,
            );
            input.tool_metadata.push(Unit::new(
                tool.capability_id.as_str(),
                &text,
                count(&text),
                relevance(rank),
            ));
        }
        input.task.tokens = tokens.saturating_sub(
            input.user_message.tokens + input.units().map(|unit| unit.tokens).sum::<usize>(),
        );
        input.budget.max_candidates = None;
        let compiled = compile(env.compiler, &input);
        self.journal.note(compiled.event());
        if compiled.selection.rejected_units_with_reasons.is_empty() {
            return Some((request, tokens));
        }
        content.retain(|part| compiled.selection.has(&part.id));
        prompt.tools.retain(|tool| compiled.selection.has(tool.capability_id.as_str()));
        render(self, prompt, &content)
    }

    fn content(&self, prompt: &Prompt, bytes: usize) -> Vec<Content> {
        let part =
            |id: &str, text: String, is_required| Content { id: id.into(), text, is_required };
        let mut content = Vec::new();
        content.extend(self.remarks(bytes / 4).map(|remarks| part("#remarks", remarks, true)));
        let said = self.findings.said().iter().enumerate();
        content.extend(
            said.map(|(at, said)| {
                part(&format!("said#{at}"), text::shorten(said, bytes / 4), false)
            }),
        );
        if let Some(last) = &self.cso.last_exchange {
            let [asked, answered] =
                [&last.asked, &last.answered].map(|said| text::shorten(said, bytes / 3));
            content.push(part(
                "turn",
                format!("Earlier I said: {asked}\nYou said: {answered}"),
                false,
            ));
        }
        let with_names = matches!(prompt.form, Form::Moves(_) | Form::Native(_));
        let bytes_of_findings = if prompt.subject.is_some() { bytes / 4 } else { bytes };
        let is_wanted = |held: &Held| {
            let is_elsewhere = prompt.hides_folders
                && (held.kind == Kind::Folder
                    || held.path().is_some_and(|path| !mentions(self.goal.request(), path)));
            self.is_shown(held) && !(prompt.subject.is_some() && held.is_used) && !is_elsewhere
        };
        let shown = self.findings.show(is_wanted, &self.cue_words(), bytes_of_findings, with_names);
        let is_quoted =
            |held: &Held| shown.iter().any(|(quoted, _)| quoted.scratch_id == held.scratch_id);
        let older = self
            .findings
            .all()
            .iter()
            .filter(|held| with_names && is_wanted(held) && !is_quoted(held));
        let older = Vec::from_iter(
            older.map(|held| format!("{} as {}", text::shorten(&held.title, 80), held.name)),
        )
        .join("; ");
        content.extend((!older.is_empty()).then(|| {
            part(
                "older",
                text::shorten(&format!("Made before, and held: {older}"), bytes / 2),
                false,
            )
        }));
        content
            .extend(shown.iter().map(|(held, text)| part(&held.scratch_id, text.clone(), false)));
        content.extend(
            prompt
                .subject
                .as_ref()
                .filter(|subject| !subject.is_empty())
                .map(|subject| part("#subject", text::shorten(subject, 2 * bytes), true)),
        );
        let setback = self.task().progress.setback.as_ref();
        content.extend(
            setback
                .map(|setback| part("#setback", marked(text::shorten(setback, bytes / 3)), true)),
        );
        content.extend(self.refusal(bytes).map(|refusal| part("#refusal", refusal, true)));
        content.extend(
            Some(prompt.cue.notes.clone())
                .filter(|notes| !notes.is_empty())
                .map(|notes| part("#text-so-far", notes, true)),
        );
        content
    }

    /// What the user said in earlier turns that needed no tool, the latest first.
    pub(super) fn remarks(&self, max_chars: usize) -> Option<String> {
        let is_shown_anyway = |remark: &&String| {
            self.cso.last_exchange.as_ref().is_some_and(|last| last.asked == **remark)
        };
        let remarks = Vec::from_iter(
            self.cso
                .active_constraints
                .iter()
                .rev()
                .filter(|remark| !is_shown_anyway(remark))
                .map(String::as_str),
        );
        (!remarks.is_empty()).then(|| {
            text::shorten(
                &format!("Keep to what I said before: {}", remarks.join(" | ")),
                max_chars,
            )
        })
    }

    fn refusal(&self, bytes: usize) -> Option<String> {
        let reason = self.task().progress.refusals.last()?;
        Some(format!("Your last reply could not be used: {}.", text::shorten(reason, bytes / 4)))
    }

    fn frame(&self, prompt: &Prompt, content: &[Content], bytes: usize) -> OperationFrame {
        let (step, operation) =
            (&self.task().text, self.journal.operation.unwrap_or(self.goal.label(Effect::Read)));
        let is_a_part = !self.agenda.is_done() && step != self.goal.request();
        let (output_contract, success_test) = match prompt.form {
            Form::Text => ("text", "The text is not empty, and its values are in the evidence."),
            Form::Json(_) => ("json", "The reply satisfies its schema."),
            _ => (
                "tool-call",
                "The call passes the gate, and its result satisfies the tool's output schema.",
            ),
        };
        let constraints = FrameConstraints {
            max_calls: prompt.max_calls,
            may_ask: prompt.form.offers().contains(&Offer::Ask),
            allowed_depth: self.goal.depth(),
            structured_output_mode: if matches!(prompt.form, Form::Native(_)) {
                "tool-call"
            } else {
                "json-schema"
            }
            .into(),
        };
        OperationFrame {
            instructions: self.goal.instructions().into(),
            operation_type: operation,
            assignment: prompt.cue.assignment.clone().unwrap_or_else(|| self.goal.words()),
            frame_content: content.iter().map(|part| part.text.clone()).collect(),
            bearings: marked(text::shorten(&prompt.notes.join("\n"), bytes / 2)),
            goal_compass: GoalCompass {
                ultimate_goal: self.goal.request().into(),
                this_operation_serves: if is_a_part {
                    format!("The step to do now: {step}")
                } else {
                    String::new()
                },
                fit_constraint: prompt.question.clone(),
            },
            success_test: success_test.into(),
            output_contract: output_contract.into(),
            depth: self.goal.depth(),
            tool_positioning_frame: (output_contract == "tool-call").then(|| {
                ToolPositioningFrame {
                    operation_type: operation,
                    selection_reason: format!("The best {} for this step.", prompt.tools.len()),
                    capabilities: prompt.tools.clone(),
                    constraints,
                }
            }),
        }
    }

    /// Counts the frame that `reply` answers.
    pub(super) fn count_frame(&mut self, reply: &ModelReply, frame_tokens: usize) {
        let totals = &mut self.journal.totals;
        (totals.frame_tokens, totals.largest_frame) =
            (totals.frame_tokens + frame_tokens, totals.largest_frame.max(frame_tokens));
        for reason in reply.fallbacks.iter().cloned() {
            self.journal.note(EventData::ProviderFellBack { reason });
        }
        self.journal.note(EventData::ModelReplied { frame_tokens, usage: reply.usage });
    }

    /// Tells the model why its reply is of no use. Says whether it has had all its chances.
    pub(super) fn note_refusal(&mut self, reason: String) -> bool {
        self.progress().refusals.push(reason.clone());
        self.journal.note(EventData::ReplyRefused { reason });
        self.task().progress.refusals.len() > MAX_REASKS
    }

    /// Asks the model again, or fails the run once it has had its chances.
    pub(super) fn refuse(&mut self, reason: String) -> Advance {
        let message = format!(
            "The model gave no usable reply in {} tries. The last could not be used: {reason}.",
            MAX_REASKS + 1
        );
        if self.note_refusal(reason) {
            self.pause(Status::Failed, "invalid_reply", message)
        } else {
            Ok(())
        }
    }

    /// Takes a reply as the model's decision on `topic`.
    pub(super) fn accept(&mut self, topic: &str, choice: &str) {
        self.progress().refusals.clear();
        self.journal
            .note(EventData::Decided { topic: topic.into(), choice: text::one_line(choice, 300) });
    }
}

fn key(subject: &str) -> String {
    sha256_hex(subject)[..16].to_owned()
}

/// The first JSON object of a whole reply; null if it has none.
pub(super) fn json_of(reply: &ModelReply) -> Value {
    let text = recovery::without_thinking(&reply.text);
    let first = |start| serde_json::Deserializer::from_str(&text[start..]).into_iter().next()?.ok();
    text.find('{').and_then(first).unwrap_or_default()
}

/// `tools` as a frame offers them. A model does best with the name that a tool's own author gave it, if that is unique.
pub(super) fn capabilities(
    tools: &[&CapabilityDescriptor],
    moves: &[Offer],
) -> Vec<FrameCapability> {
    let capability = |tool: &&CapabilityDescriptor| {
        let (id, own) = (tool.capability_id.as_str(), tool.name());
        let mut others = tools.iter().filter(|other| other.capability_id != tool.capability_id);
        let clashes =
            others.any(|other| other.name() == own || other.capability_id.as_str() == own);
        let is_plain = own.len() <= id.len() && own.chars().all(CapabilityId::allows);
        let name = if is_plain && !clashes { own } else { id };
        FrameCapability {
            capability_id: tool.capability_id.clone(),
            // A colon is in no id, so this cannot clash in turn.
            name: if moves.iter().any(|offer| offer.name() == name) {
                format!("tool:{id}")
            } else {
                name.into()
            },
            assignment: tool.description().into(),
            input_schema: schema::arguments(&tool.input_schema),
            output_contract: tool.output_schema.clone(),
        }
    };
    tools.iter().map(capability).collect()
}

/// A tool in one line: its name, and the opening of its description.
pub(super) fn gist(tool: &CapabilityDescriptor, max_chars: usize) -> String {
    format!(
        "{}: {}",
        text::one_line(tool.name(), 128),
        signature::opening(tool.description(), max_chars)
    )
}

//! Builds the frame for the decision in hand, within the budget.

use std::collections::BTreeSet;

use crp_core::{
    CapabilityDescriptor, Effect, EventData, ModelReply, Operation, chain::sha256_hex, text,
};
use serde_json::Value;

use super::{Advance, Environment, Finding, Phase, Run, Step};
use crate::{
    FrameCapability, FrameConstraints, GoalCompass, OperationFrame, Status, ToolPositioningFrame,
    frame::{
        contract::{self, ASK_USER, NO_TOOL},
        evidence::Evidence,
        prompt,
    },
};

/// The bytes of findings that a frame starts from, for each token of the profile's allowance.
const BYTES_PER_TOKEN: usize = 2;
/// A description gets this fraction of those bytes.
const PROSE_SHARE: usize = 16;
/// Below this, a frame drops a tool rather than shrink further.
const MIN_ALLOWANCE: usize = 48;

impl Run {
    /// The request for the model, or `None` if the run ended because no frame fits.
    pub(super) fn prompt(&mut self, env: &Environment<'_>) -> Advance<Option<Step>> {
        let choosing = matches!(self.phase, Phase::Choosing);
        for tools in
            (usize::from(choosing)..=if choosing { self.callable().count() } else { 0 }).rev()
        {
            for allowance in std::iter::successors(Some(self.full_allowance()), |bytes| {
                Some(bytes / 2).filter(|&bytes| bytes >= MIN_ALLOWANCE)
            }) {
                let frame = self.build_frame(env, tools, allowance);
                let request = prompt::render(&frame, allowance / PROSE_SHARE, self.reply_tokens);
                let tokens = prompt::tokens(&request, env.count_tokens);
                if tokens <= self.frame_budget {
                    if let Some(schema) = request.contract.schema() {
                        self.cso.structured_output_contract =
                            Some(format!("json-schema/sha256:{}", sha256_hex(&schema.to_string())));
                    }
                    self.frame = Some((frame, tokens));
                    return Ok(Some(Step::Generate(request)));
                }
            }
        }
        let message = format!(
            "This step does not fit in a frame of {} tokens. Shorten the request, or use a larger model or capability profile.",
            self.frame_budget
        );
        self.end(Status::Failed, "frame_too_large", message).map(|()| None)
    }

    /// The bytes of findings in a frame that has not had to shrink.
    pub(super) fn full_allowance(&self) -> usize {
        self.cso.capability_profile.frame_tokens() * BYTES_PER_TOKEN
    }

    /// Counts the frame that `reply` answers.
    pub(super) fn count(&mut self, reply: &ModelReply) -> Advance {
        let frame_tokens = self.frame.as_ref().map_or(0, |(_, tokens)| *tokens);
        self.frame_tokens_total += frame_tokens;
        self.frame_tokens_max = self.frame_tokens_max.max(frame_tokens);
        self.journal.record("", EventData::ModelReplied { frame_tokens, usage: reply.usage })
    }

    /// The offered tools whose dependencies have run.
    fn callable(&self) -> impl Iterator<Item = &CapabilityDescriptor> {
        self.step.offered.iter().filter(|tool| {
            tool.dependencies.iter().all(|needed| self.tools_run().any(|id| id == needed))
        })
    }

    /// Whether the text being written is the answer: the closing one, or that of a last step
    /// with no other written step to take in.
    pub(super) fn is_answering(&self) -> bool {
        let wrote_before =
            self.findings.iter().any(|finding| matches!(finding, Finding::Written(_)));
        match self.plan.steps.len() - self.steps_done() {
            0 => true,
            1 => self.current().operation != Operation::Clarify && !wrote_before,
            _ => false,
        }
    }

    fn build_frame(&self, env: &Environment<'_>, tools: usize, allowance: usize) -> OperationFrame {
        let tools: Vec<_> = self.callable().take(tools).cloned().collect();
        let whole_request = tools.is_empty() && self.is_answering();
        let assignment = if whole_request { &self.request } else { &self.current().clause };
        let operation = if self.steps_done() == self.plan.steps.len() {
            Operation::Synthesise
        } else {
            self.current().operation
        };

        let mut content = Vec::new();

        let findings = self.relevant_findings(
            assignment,
            if whole_request { usize::MAX } else { operation.facts_per_frame() },
        );
        content.extend(
            findings
                .iter()
                .filter_map(|finding| self.show(finding, assignment, allowance / findings.len())),
        );
        content
            .extend(self.step.setback.iter().map(|setback| text::shorten(setback, allowance / 4)));
        content.extend(self.step.refusals.last().map(|reason| {
            format!("Your last reply could not be used: {}.", text::shorten(reason, allowance / 4))
        }));

        let (output_contract, success_test) = match tools.len() {
            0 => ("text", "The text is not empty, and its values are in the evidence."),
            _ => (
                "tool-call",
                "The call passes the gate, and its result satisfies the tool's output schema.",
            ),
        };
        OperationFrame {
            operation_type: operation,
            assignment: assignment.clone(),
            frame_content: content,
            bearings: text::shorten(
                &self.bearings.notes(env.desk, assignment, &tools).join("; "),
                allowance / 2,
            ),
            goal_compass: GoalCompass::new(
                &self.request,
                &self.plan.steps,
                (!whole_request).then_some(self.steps_done()),
                if tools.is_empty() { self.writing_constraint(operation) } else { "" },
            ),
            success_test: success_test.into(),
            output_contract: output_contract.into(),
            depth: self.plan.depth,
            tool_positioning_frame: (!tools.is_empty()).then(|| ToolPositioningFrame {
                operation_type: operation,
                selection_reason: format!(
                    "The best {} for this step, in search {}.",
                    tools.len(),
                    self.step.searches + 1
                ),
                capabilities: tools.iter().map(|tool| self.capability(env, tool, &tools)).collect(),
                constraints: FrameConstraints {
                    max_calls: 1,
                    allowed_depth: self.plan.depth,
                    structured_output_mode: "json-schema".into(),
                },
            }),
        }
    }

    /// Without a closing instruction, a small model copies the output or the request back.
    fn writing_constraint(&self, operation: Operation) -> &'static str {
        let all_done = self.steps_done() == self.plan.steps.len();
        match operation {
            Operation::Clarify => "Reply with only the question to ask me.",
            _ if !self.findings.iter().any(|finding| matches!(finding, Finding::Result { .. })) => {
                ""
            }
            _ if all_done
                && matches!(self.findings.last(), Some(Finding::Result { changed: true, .. })) =>
            {
                "Tell me in one sentence what was done."
            }
            _ => "Answer from the output above.",
        }
    }

    fn capability(
        &self,
        env: &Environment<'_>,
        tool: &CapabilityDescriptor,
        frame: &[CapabilityDescriptor],
    ) -> FrameCapability {
        // A model does best with the name that the tool's own author gave it.
        let id = tool.capability_id.as_str();
        let clashes = |other: &CapabilityDescriptor| {
            other.capability_id != tool.capability_id
                && [other.name(), other.capability_id.as_str()].contains(&tool.name())
        };
        let plain = tool.name().len() <= id.len()
            && tool.name().chars().all(crp_core::CapabilityId::allows);
        let name = if plain && !frame.iter().any(clashes) { tool.name() } else { id };
        // A colon is in no id, so this cannot clash in turn.
        let name = if [ASK_USER, NO_TOOL].contains(&name) {
            format!("tool:{id}")
        } else {
            name.to_owned()
        };

        FrameCapability {
            capability_id: tool.capability_id.clone(),
            name,
            assignment: tool.description().into(),
            input_schema: self.argument_schema(env, tool),
            output_contract: tool.output_schema.clone(),
        }
    }

    /// The tool's schema for decoding, narrowed by what the runtime knows.
    fn argument_schema(&self, env: &Environment<'_>, tool: &CapabilityDescriptor) -> Value {
        let mut schema = contract::simplify(&tool.input_schema);
        let Some(properties) = schema.get_mut("properties").and_then(Value::as_object_mut) else {
            return schema;
        };
        // A failure may have come from an option that the model made up, so those are withdrawn.
        // An option may also be what limits a change, so there the error has to point at it.
        let reads = Effect::of_tool(tool) == Some(Effect::Read);
        let given: BTreeSet<_> = text::words(&self.request).collect();
        let failures = self
            .calls
            .iter()
            .rev()
            .take(self.step.tried.len())
            .filter(|call| call.tool == tool.capability_id);
        for (arguments, error) in
            failures.filter_map(|call| call.arguments.as_object().zip(call.error.as_ref()))
        {
            for (name, value) in arguments
                .iter()
                .filter(|(name, _)| tool.required().all(|required| required != *name))
            {
                let blamed = value.as_str().is_some_and(|value| error.contains(value));
                if (reads || blamed)
                    && !text::words(&value.to_string()).any(|word| given.contains(&word))
                {
                    properties.shift_remove(name);
                }
            }
        }
        // Or from the runtime's guess, so a tool that only reads then gets a free hand.
        if self.step.setback.is_none() || !reads {
            let is_open_text =
                |property: &Value| property["type"] == "string" && property.get("enum").is_none();
            for (name, property) in
                properties.iter_mut().filter(|(_, property)| is_open_text(property))
            {
                let values = self.bearings.known_values(
                    env.desk,
                    &self.current().clause,
                    tool,
                    name,
                    self.findings.is_empty(),
                );
                if !values.is_empty() {
                    property["enum"] = values.into();
                }
            }
        }
        schema
    }

    /// The findings that share the most words with `question`, in the order that they came.
    pub(super) fn relevant_findings(&self, question: &str, most: usize) -> Vec<&Finding> {
        let wanted: BTreeSet<_> = text::terms(question).collect();
        let overlap = |finding: &Finding| {
            let gist = match finding {
                Finding::Result { scratch_id, .. } => self
                    .scratch
                    .get(scratch_id)
                    .map(|entry| format!("{} {}", entry.tool_call_args, entry.summary)),
                Finding::Said(text) | Finding::Written(text) => Some(text.clone()),
            };
            text::terms(&gist.unwrap_or_default())
                .collect::<BTreeSet<_>>()
                .intersection(&wanted)
                .count()
        };
        let mut ranked: Vec<_> = self.findings.iter().enumerate().collect();
        // The latest is what "it" means, whatever its words.
        ranked.sort_by_cached_key(|&(index, finding)| {
            std::cmp::Reverse((index + 1 == self.findings.len(), overlap(finding), index))
        });
        ranked.truncate(most);
        ranked.sort_by_key(|&(index, _)| index);
        ranked.into_iter().map(|(_, finding)| finding).collect()
    }

    fn show(&self, finding: &Finding, question: &str, max_bytes: usize) -> Option<String> {
        match finding {
            Finding::Result { scratch_id, .. } => {
                Some(Evidence::of(self.scratch.get(scratch_id)?, question, max_bytes).to_string())
            }
            Finding::Said(text) => Some(text::shorten(text, max_bytes)),
            Finding::Written(text) => {
                Some(format!("You wrote earlier:\n{}", text::shorten(text, max_bytes)))
            }
        }
    }
}

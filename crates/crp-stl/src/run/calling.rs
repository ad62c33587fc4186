//! From the model's choice, through the gate, to a checked result.

use crp_core::{
    CallStatus, CapabilityDescriptor, Effect, EventData, ModelReply, SafetyClass, ToolCall,
    ToolError, ToolOutput, Violation, text,
};
use crp_cso::Observation;
use crp_policy::{Checkpoint, Verdict, schema::check_value};

use super::{Advance, Call, Environment, Finding, Phase, Run, Step, asking::MAX_QUESTIONS};
use crate::{
    CallRecord, FrameCapability, Status,
    demand::only_reads,
    frame::contract::{ASK_USER, NO_TOOL},
    reply::{self, Reply},
};

/// How often the model is asked again for one decision.
const MAX_REASKS: usize = 2;
/// The most calls that may fail to finish one step.
const MAX_ATTEMPTS: usize = 3;
const ERROR_CHARS: usize = 400;
const REPEATED: &str = "it repeats a call that was already made";

impl Run {
    pub(super) fn on_choice(&mut self, reply: &ModelReply, env: &Environment<'_>) -> Advance {
        let (name, arguments) = match reply::parse(reply) {
            Ok(Reply::Call { name, arguments }) => (name, arguments),
            Ok(Reply::Answer(_)) if self.demand().needs_a_tool() || self.step.setback.is_some() => {
                return self.search_again();
            }
            Ok(Reply::Answer(answer)) => return self.accept_text(answer, "direct-answer"),
            Err(reason) => return self.refuse_or_fail(reason),
        };
        if name == NO_TOOL {
            return self.search_again();
        }
        if name == ASK_USER {
            return match arguments["question"].as_str().map(str::trim) {
                _ if self.step.questions >= MAX_QUESTIONS => self.search_again(),
                Some(question) if !question.is_empty() => self.ask(question),
                _ => self.refuse_or_fail(format!("{ASK_USER} needs a question")),
            };
        }
        let Some(tool) = self
            .shown()
            .iter()
            .find(|tool| tool.name == name || tool.capability_id.as_str() == name)
        else {
            let name = text::one_line(&name, 128);
            return self.refuse(format!("there is no function {name}"), |run| {
                run.halt(&name, &Violation::UnknownCapability)
            });
        };
        let call = ToolCall { tool: tool.capability_id.clone(), arguments };
        if let Verdict::Deny(Violation::InvalidArguments(problem)) =
            env.gate.check(&self.step.offered, &call, None)
        {
            let reason = format!("the arguments of {name} are wrong: {problem}");
            return self.refuse(reason, |run| {
                run.halt(call.tool.as_str(), &Violation::InvalidArguments(problem))
            });
        }
        if self.step.tried.contains(&call) {
            // A model that has been told once would only say it a third time.
            let told = self.step.refusals.last().is_some_and(|reason| reason == REPEATED);
            return if told {
                self.search_again()
            } else {
                self.refuse(REPEATED.into(), Self::search_again)
            };
        }
        self.record_decision(&call);
        self.phase = Phase::Calling { call: Call::Chosen(call.clone()), approved: false };
        self.journal.record(format!("capability={}", call.tool), EventData::ToolSelected { call })
    }

    /// The tools in the frame that the model last saw.
    fn shown(&self) -> &[FrameCapability] {
        self.frame()
            .and_then(|frame| frame.tool_positioning_frame.as_ref())
            .map_or(&[], |tools| &tools.capabilities)
    }

    fn record_decision(&mut self, call: &ToolCall) {
        let step = self.current();
        let others = self
            .shown()
            .iter()
            .filter(|tool| tool.capability_id != call.tool)
            .map(|tool| tool.capability_id.to_string());
        let facts = self
            .relevant_findings(&step.clause, step.operation.facts_per_frame())
            .into_iter()
            .filter_map(|finding| match finding {
                Finding::Result { fact_id, .. } => fact_id.clone(),
                _ => None,
            });
        let (rationale, others, facts) =
            (text::one_line(&step.clause, 200), others.collect(), facts.collect());
        self.cso.decide(format!("call {}", call.tool), rationale, others, facts);
    }

    /// Asks the model again with `reason`, or does `otherwise` once it has had its chances.
    pub(super) fn refuse(
        &mut self,
        reason: String,
        otherwise: impl FnOnce(&mut Self) -> Advance,
    ) -> Advance {
        self.step.refusals.push(reason.clone());
        self.journal.record("", EventData::ReplyRefused { reason })?;
        if self.step.refusals.len() > MAX_REASKS { otherwise(self) } else { Ok(()) }
    }

    pub(super) fn refuse_or_fail(&mut self, reason: String) -> Advance {
        let message = format!(
            "The model gave no usable reply in {} tries. The last could not be used: {reason}.",
            MAX_REASKS + 1
        );
        self.refuse(reason, |run| run.end(Status::Failed, "invalid_reply", message))
    }

    /// Every call comes through here each time that it is about to run, resumed or not.
    pub(super) fn pass_gate(
        &mut self,
        pending: Call,
        approved: bool,
        env: &Environment<'_>,
    ) -> Advance<Option<Step>> {
        let (frame, call) = match &pending {
            Call::Chosen(call) => (&self.step.offered[..], call),
            Call::Probe(probe) => (std::slice::from_ref(&probe.tool), &probe.call),
        };
        match (env.gate.check(frame, call, approved.then_some(call)), &pending) {
            (Verdict::Allow(call), _) => return Ok(Some(Step::Execute(call))),
            (Verdict::Ask(class), _) => {
                let mut checkpoint = Checkpoint::approval(self.current().operation, call, class);
                if matches!(pending, Call::Probe(_)) {
                    checkpoint.question.insert_str(0, "To look around first (optional): ");
                }
                self.raise(checkpoint, Some(pending))?;
            }
            (Verdict::Deny(violation), Call::Chosen(call)) => {
                self.halt(call.tool.as_str(), &violation)?
            }
            (Verdict::Deny(_), Call::Probe(probe)) => drop(self.leave_probe(*probe.clone(), None)),
        }
        Ok(None)
    }

    pub(super) fn offered(&self, call: &ToolCall) -> Option<&CapabilityDescriptor> {
        self.step.offered.iter().find(|tool| tool.capability_id == call.tool)
    }

    pub(super) fn on_result(
        &mut self,
        call: ToolCall,
        result: Result<ToolOutput, ToolError>,
    ) -> Advance {
        let Some(tool) = self.offered(&call).cloned() else {
            return self.halt(call.tool.as_str(), &Violation::UnknownCapability);
        };
        let reads = Effect::of_tool(&tool) == Some(Effect::Read);
        let unanswered = matches!(result, Err(ToolError::NoAnswer(_)));
        let first_use = self.tools_run().all(|id| *id != call.tool);
        let (record, output) = checked(&tool, call.clone(), result);
        let CallRecord { status, error, .. } = self.calls.push_mut(record).clone();
        self.step.tried.push(call.clone());
        self.journal.record(
            format!("capability={}", call.tool),
            EventData::ToolExecuted { status, error: error.clone() },
        )?;
        if !reads {
            self.bearings.forget();
        }

        let Some(output) = output else {
            let setback = format!(
                "{} {} failed: {}",
                tool.name(),
                text::one_line(&call.arguments.to_string(), 200),
                error.unwrap_or_default()
            );
            self.step.attempts += 1;
            self.step.setback = Some(setback.clone());

            self.integrate("tool-failed", false)?;
            // Trying again could do it twice.
            let is_harmless = reads
                && matches!(tool.safety_class(), SafetyClass::ReadOnly | SafetyClass::Network);
            let may_have_acted =
                !is_harmless && (unanswered || status == CallStatus::ValidationFailed);
            return match (may_have_acted, self.step.attempts >= MAX_ATTEMPTS) {
                (true, _) => self.end(
                    Status::Failed,
                    "tool_failed",
                    format!("{setback}. It may have taken effect, so it was not tried again."),
                ),
                (_, true) => self.end(Status::Failed, "tool_failed", setback),
                _ => self.go_on(),
            };
        };
        self.keep(&tool, &call, output)?;
        (self.step.has_result, self.step.setback) = (true, None);

        let unblocks = first_use
            && self.step.offered.iter().any(|other| other.dependencies.contains(&call.tool));
        // Reading a file is not renaming it.
        let falls_short = only_reads(&tool) && self.demand().needs_a_tool();
        self.step.attempts += usize::from(falls_short && !unblocks);
        self.integrate("tool-grounded", !unblocks && !falls_short)?;
        if self.step.attempts >= MAX_ATTEMPTS {
            return self.end(
                Status::Failed,
                "no_change",
                "The model only looked, so the change was not made.".into(),
            );
        }
        self.go_on()
    }

    fn keep(
        &mut self,
        tool: &CapabilityDescriptor,
        call: &ToolCall,
        output: ToolOutput,
    ) -> Advance {
        let operation = self.current().operation;
        let changed = self.demand().wants_change() && !only_reads(tool);
        let entry = self.scratch.store(call, output, self.journal.now);
        let window = format!("crp_win_{}", self.cso.window_number);
        let observation = tool.produces_facts.then(|| Observation::of(entry, operation, window));
        let fact_id = observation.as_ref().map(|observation| observation.fact_id.clone());
        self.findings.push(Finding::Result {
            scratch_id: entry.scratch_id.clone(),
            fact_id,
            changed,
        });
        let Some(observation) = observation else { return Ok(()) };
        let stored = EventData::ObservationStored {
            fact_id: observation.fact_id.clone(),
            summary: entry.summary.clone(),
            provenance_hash: entry.provenance_hash.clone(),
        };
        self.cso.observe(observation);
        self.journal.record(format!("capability={}", call.tool), stored)
    }
}

/// The record of a call, and its result if that satisfies the tool's output schema.
pub(super) fn checked(
    tool: &CapabilityDescriptor,
    call: ToolCall,
    result: Result<ToolOutput, ToolError>,
) -> (CallRecord, Option<ToolOutput>) {
    let checked = match result {
        Ok(output) => {
            let conforms = match &output.structured {
                Some(data) => check_value(&tool.output_schema, data),
                None => check_value(&tool.output_schema, &output.text.as_str().into()).or_else(
                    |problem| {
                        serde_json::from_str(&output.text)
                            .map_or(Err(problem), |data| check_value(&tool.output_schema, &data))
                    },
                ),
            };
            conforms.map(|()| output).map_err(|problem| {
                (
                    CallStatus::ValidationFailed,
                    format!("its result breaks its own schema: {problem}"),
                )
            })
        }
        Err(error @ ToolError::NotRegistered(_)) => {
            Err((CallStatus::NotRegistered, error.to_string()))
        }
        Err(error) => Err((CallStatus::Error, error.to_string())),
    };
    let (status, error, output) = match checked {
        Ok(output) => (CallStatus::Ok, None, Some(output)),
        Err((status, error)) => (status, Some(text::one_line(&error, ERROR_CHARS)), None),
    };
    (CallRecord { tool: call.tool, arguments: call.arguments, status, error }, output)
}

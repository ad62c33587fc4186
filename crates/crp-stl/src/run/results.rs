//! What a call returned: checked, kept, and set against its step.

use crp_core::{
    CallRecord, CallStatus, CapabilityDescriptor, Effect, EventData, ExecutionMode, State,
    ToolCall, ToolError, ToolOutput, Violation, text,
};
use crp_cso::{Document, Freshness, Observation, Persistence, Record, ScratchEntry};
use crp_policy::schema::check_value;

use super::{
    Advance, Chosen, Environment, Phase, Run,
    findings::{Finding, Kind, Seen},
    push_recent,
    tasks::Origin,
};
use crate::{
    Status,
    bearings::is_path_parameter,
    demand::{is_harmless, only_reads},
    frame::evidence::Evidence,
};

/// The most calls that may fail to finish one step.
pub(super) const MAX_ATTEMPTS: usize = 3;
const ERROR_CHARS: usize = 400;
/// The calls that a step remembers, to notice a repeat.
const TRIED_KEPT: usize = 16;

/// A call that gave no result.
pub(super) struct Failure {
    pub record: CallRecord,
    /// Whether the tool never answered.
    pub is_silent: bool,
    /// Whether trying again could do it twice.
    pub may_have_acted: bool,
}

impl Run {
    pub(super) fn on_results(
        &mut self,
        calls: Vec<Chosen>,
        results: Vec<Result<ToolOutput, ToolError>>,
        env: &Environment<'_>,
    ) -> Advance {
        let mut outcomes = calls.into_iter().zip(results);
        for (Chosen { task, call }, result) in outcomes.by_ref() {
            self.take_in_hand(task);
            self.on_result(call, result, env)?;
            if matches!(self.phase, Phase::Ended(_)) {
                break;
            }
        }
        // These ran too, though the run has ended without them.
        for (Chosen { call, .. }, result) in outcomes {
            let error = result.err().map(|error| text::one_line(&error.to_string(), ERROR_CHARS));
            self.record_call(CallRecord::new(
                call,
                if error.is_some() { CallStatus::Error } else { CallStatus::Ok },
                error,
            ));
        }
        Ok(())
    }

    fn on_result(
        &mut self,
        call: ToolCall,
        result: Result<ToolOutput, ToolError>,
        env: &Environment<'_>,
    ) -> Advance {
        let Some(tool) = self.offered(&call).cloned() else {
            return self.halt(call.tool.as_str(), &Violation::UnknownCapability);
        };
        if self.journal.state() != State::ToolSelected {
            self.word_for_next_item();
            self.position()?;
            self.record_selection(&call)?;
        }
        let is_silent = matches!(result, Err(ToolError::NoAnswer(_)));
        let (record, output) = checked(&tool, call.clone(), result);
        self.record_execution(&tool, record.clone())?;
        let Some(output) = output else {
            self.screen(record.error.as_deref().unwrap_or_default(), env)?;
            let may_have_acted =
                !is_harmless(&tool) && (is_silent || record.status == CallStatus::ValidationFailed);
            return self.on_failure(&tool, Failure { record, is_silent, may_have_acted }, env);
        };

        let first_use = !self.tools_run.contains(&call.tool);
        self.tools_run.extend(first_use.then(|| call.tool.clone()));
        let document = Document::new(&output.text);
        let entry = self.observe(&tool, &call, &document, &output)?;
        if self.task().walk.is_some() {
            self.on_item_result(&document, env)?;
        } else {
            self.watch(&call, &output.text);
            self.note_made(&tool, call);
            self.on_step_result(&tool, &entry, &document, first_use, env)?;
        }
        self.records.push(Record::Result(entry, output.text));
        Ok(())
    }

    pub(super) fn record_call(&mut self, record: CallRecord) {
        self.totals.calls += 1;
        self.totals.iterations += 1;
        self.records.push(Record::Call(record));
    }

    pub(super) fn record_execution(
        &mut self,
        tool: &CapabilityDescriptor,
        record: CallRecord,
    ) -> Advance {
        let executed =
            EventData::ToolExecuted { status: record.status, error: record.error.clone() };
        // Two items of a list may rightly have the same call.
        if self.task().walk.is_none() || record.error.is_some() {
            push_recent(&mut self.progress().tried, record.clone(), TRIED_KEPT);
        }
        self.record_call(record);
        if Effect::of_tool(tool) != Some(Effect::Read) {
            self.bearings.forget();
            self.cso.changed_at = Some(self.journal.now);
        }
        self.journal.record(format!("capability={}", tool.capability_id), executed)
    }

    pub(super) fn observe(
        &mut self,
        tool: &CapabilityDescriptor,
        call: &ToolCall,
        document: &Document<'_>,
        output: &ToolOutput,
    ) -> Advance<ScratchEntry> {
        let mut entry = ScratchEntry::new(call, document, Freshness::of(tool), self.journal.now);
        entry.persistence = Persistence::of(tool);
        if tool.produces_facts {
            let window = format!("crp_win_{}", self.cso.window_number);
            let observation =
                Observation::of(&mut entry, output, self.task().step.operation, window);
            let stored = EventData::ObservationStored {
                fact_id: observation.fact_id.clone(),
                summary: entry.summary.clone(),
                provenance_hash: entry.provenance_hash.clone(),
            };
            self.cso.observe(observation);
            self.totals.observations += 1;
            self.journal.record(format!("capability={}", call.tool), stored)?;
        }
        Ok(entry)
    }

    fn on_step_result(
        &mut self,
        tool: &CapabilityDescriptor,
        entry: &ScratchEntry,
        document: &Document<'_>,
        first_use: bool,
        env: &Environment<'_>,
    ) -> Advance {
        let question = self.task().question.clone();
        let evidence = Evidence::of(entry, document, &question, self.full_allowance());
        self.screen(&evidence.reading.text, env)?;
        let kind = match self.demand().wants_change() && !only_reads(tool) {
            true if self.task().origin == Origin::User => Kind::Change,
            true => Kind::Passing,
            false => Kind::Read,
        };
        // What led here has served.
        if self.leads().iter().any(|lead| entry.tool_call_args.to_string().contains(lead))
            && !document.is_empty()
        {
            self.recast_latest(Kind::Read, Kind::Passing);
        }
        let compares = text::says(&question, "than compare compared difference both altogether");
        for finding in self.findings.iter_mut().filter(|_| !compares) {
            if let Finding::Exchange { answered, .. } = finding {
                answered.take();
            }
        }
        // So has what was recalled, which might now be taken for the answer.
        self.findings.retain(|finding| {
            finding.seen().is_none_or(|seen| {
                seen.kind != Kind::Earlier && !seen.evidence.reading.text.is_empty()
            })
        });
        self.findings.push(Finding::Result(Seen { evidence, question, kind }.into()));
        let progress = self.progress();
        (progress.has_result, progress.setback) = (true, None);
        if self.is_reacting() {
            return self.after_reaction(tool);
        }
        if self.settings.mode == ExecutionMode::SingleShot {
            let is_last = self.task().progress.queued.is_empty();
            return self.integrate("tool-grounded", is_last);
        }
        let progress = self.progress();
        if progress.is_several {
            let only_looked =
                progress.tried.iter().all(|call| env.desk.tool(&call.tool).is_some_and(only_reads));
            let is_last = progress.queued.is_empty();
            if !(is_last && only_looked && self.demand().needs_a_tool()) {
                self.progress().attempts = 0;
                return self.integrate("tool-grounded", is_last);
            }
        }
        let progress = self.progress();

        let unblocks = first_use
            && progress
                .offered
                .iter()
                .any(|other| other.dependencies.contains(&tool.capability_id));
        // Reading a file is not renaming it.
        let falls_short = only_reads(tool) && self.demand().needs_a_tool();
        self.progress().attempts += usize::from(falls_short && !unblocks);
        if !unblocks && !falls_short {
            return self.follow(tool, entry, document, env);
        }
        self.integrate("tool-grounded", false)?;
        if self.task().progress.attempts >= MAX_ATTEMPTS {
            return self.end(
                Status::Failed,
                "no_change",
                "The model only looked, so the change was not made.".into(),
            );
        }
        Ok(())
    }

    fn is_past_first_result(&self) -> bool {
        self.task().progress.attempts > 0
            || self.task().walk.as_ref().is_some_and(|walk| walk.cursor > 0)
    }

    fn on_failure(
        &mut self,
        tool: &CapabilityDescriptor,
        failure: Failure,
        env: &Environment<'_>,
    ) -> Advance {
        let CallRecord { arguments, error, .. } = &failure.record;
        if let Some(folder) = missing_folder(tool, &failure.record, self.task().walk.is_some())
            .filter(|_| !self.task().progress.has_made_folder)
        {
            let errand = env.desk.make_folder(folder, tool.server());
            if errand.call.is_some() {
                let again = (
                    tool.clone(),
                    ToolCall { tool: tool.capability_id.clone(), arguments: arguments.clone() },
                );
                let task = self.task_mut();
                (task.progress.has_made_folder, task.errand) =
                    (true, task.walk.is_none().then_some(again));
                task.progress.tried.pop();
                self.integrate("tool-failed", false)?;
                return self.add(errand, Origin::Prerequisite).map(drop);
            }
        }
        let setback = format!(
            "{} {} failed: {}",
            tool.name(),
            text::one_line(&arguments.to_string(), 200),
            error.as_deref().unwrap_or_default()
        );
        // There was nothing to add to, so it has to be made.
        if let Some(maker) = error
            .as_ref()
            .and_then(|error| env.desk.maker_after(tool, error))
            .filter(|_| !self.is_past_first_result())
        {
            self.progress().passed_over.extend(env.desk.ids().filter(|id| **id != maker).cloned());
            self.progress().offered.clear();
        }
        if self.task().walk.is_some() {
            return self.on_item_failure(&failure, setback);
        }
        if self.task().origin == Origin::Prerequisite
            && !self.demand().wants_change()
            && self.task().progress.decision.is_none()
        {
            return self.on_missing_list(setback);
        }
        let progress = self.progress();
        progress.attempts += 1;
        progress.setback = Some(setback.clone());
        let is_spent =
            progress.attempts >= MAX_ATTEMPTS || self.settings.mode == ExecutionMode::SingleShot;
        let can_do_without =
            self.task().is_optional() || (is_spent && self.task().progress.is_looking_on);
        self.integrate("tool-failed", can_do_without)?;
        match (failure.may_have_acted, is_spent) {
            _ if can_do_without => Ok(()),
            (true, _) => self.end(
                Status::Failed,
                "tool_failed",
                format!("{setback}. It may have taken effect, so it was not tried again."),
            ),
            (_, true) => self.end(Status::Failed, "tool_failed", setback),
            _ => Ok(()),
        }
    }
}

/// The folder that a file was to be put in, if the error says that there is none. For a move
/// it may be the file that is missing, unless a listing has shown that the call `has_source`.
fn missing_folder<'a>(
    tool: &CapabilityDescriptor,
    failed: &'a CallRecord,
    has_source: bool,
) -> Option<&'a str> {
    let error = failed.error.as_ref()?.to_lowercase();
    let writes =
        text::name_words(tool.name()).iter().any(|word| text::listed("write create save", word));
    let is_absent = error.contains("parent directory")
        || ((writes || has_source)
            && ["enoent", "no such file"].iter().any(|cue| error.contains(cue)));
    let is_target = |name: &str| {
        text::listed("destination dest target", name) || (writes && is_path_parameter(name))
    };
    let (_, path) =
        failed.arguments.as_object()?.iter().find(|(name, _)| is_absent && is_target(name))?;
    path.as_str()?.rsplit_once('/').map(|(folder, _)| folder).filter(|folder| !folder.is_empty())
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
    (CallRecord::new(call, status, error), output)
}

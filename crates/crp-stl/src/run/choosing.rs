//! The model's choice of calls, and the reasons to ask it again.

use crp_core::{
    Breach, CallRecord, Effect, EventData, ModelReply, NamedCall, ToolCall, ToolSpec, Violation,
    text,
};
use crp_cso::Record;
use crp_policy::Verdict;

use super::{Advance, Environment, Phase, Run, several::MAX_CALLS, tasks::Origin};
use crate::{
    FrameCapability, Status,
    demand::is_harmless,
    frame::contract::{ASK_USER, NO_TOOL},
    reply::{self, Reply},
};

/// How often the model is asked again for one decision.
const MAX_REASKS: usize = 2;
pub(super) const REPEATED: &str = "it repeats a call that was already made";

impl Run {
    pub(super) fn on_choice(&mut self, reply: &ModelReply, env: &Environment<'_>) -> Advance {
        let task = self.task();
        let needs_a_call =
            self.demand().needs_a_tool() || task.progress.setback.is_some() || !task.is_plain();
        let named = match reply::parse(reply, &self.shown_specs()) {
            Ok(Reply::Calls(calls)) => calls,
            Ok(Reply::Answer(_)) if needs_a_call => return self.search_again(),
            Ok(Reply::Answer(answer)) => return self.accept_text(answer, "direct-answer"),
            Err(reason) => return self.refuse_or_fail(reason),
        };
        if let Some(ask) = named.iter().find(|call| call.name == ASK_USER) {
            return self
                .on_models_question(ask.arguments["question"].as_str().unwrap_or_default().trim());
        }
        match named.iter().filter(|call| call.name == NO_TOOL).count() {
            0 => {}
            count if count == named.len() => return self.search_again(),
            _ => return self.refuse_or_fail(format!("it has both calls and {NO_TOOL}")),
        }
        if named.len() > 1 && self.task().walk.is_some() {
            return self.refuse_or_fail("it must have only one call".into());
        }

        let Some((calls, is_allowed)) = self.checked_calls(named, env)? else { return Ok(()) };
        if self.is_forced(&calls[0], reply.call_probability, env) {
            self.journal.record(
                "",
                EventData::ReplyRefused {
                    reason: "the model would not have made that call unforced".into(),
                },
            )?;
            let changes = self.offered(&calls[0]).and_then(Effect::of_tool) == Some(Effect::Change);
            self.progress().has_declined_a_change |= changes;
            return self.search_again();
        }
        self.on_calls(calls, is_allowed, env)
    }

    /// The calls, and whether the gate would let them all run unasked. One wrong call refuses them all,
    /// before any has run, and gives `None`.
    pub(super) fn checked_calls(
        &mut self,
        named: Vec<NamedCall>,
        env: &Environment<'_>,
    ) -> Advance<Option<(Vec<ToolCall>, bool)>> {
        let (mut calls, mut is_allowed) = (Vec::new(), true);
        for NamedCall { name, arguments } in named {
            let Some(tool) = self
                .shown()
                .iter()
                .find(|tool| tool.name == name || tool.capability_id.as_str() == name)
            else {
                let name = text::one_line(&name, 128);
                return self
                    .refuse(format!("there is no function {name}"), |run| {
                        run.halt(&name, &Violation::UnknownCapability)
                    })
                    .map(|()| None);
            };
            let mut call = ToolCall { tool: tool.capability_id.clone(), arguments };
            self.drop_invented_options(&mut call, env);
            self.mend_values(&mut call, env);
            let verdict = self.verdict(&call, false, env);
            if let Verdict::Deny(Breach {
                violation: Violation::InvalidArguments(problem), ..
            }) = verdict
            {
                let reason = format!("the arguments of {name} are wrong: {problem}");
                return self
                    .refuse(reason, |run| {
                        run.halt(call.tool.as_str(), &Violation::InvalidArguments(problem))
                    })
                    .map(|()| None);
            }
            is_allowed &= matches!(verdict, Verdict::Allow(_));
            calls.push(call);
        }
        Ok(Some((calls, is_allowed)))
    }

    fn on_calls(
        &mut self,
        chosen: Vec<ToolCall>,
        is_allowed: bool,
        env: &Environment<'_>,
    ) -> Advance {
        let mut calls = self.meant_calls(&chosen, env);
        // A full reply may have been cut short, unless it had already begun to go round in circles.
        let ends_in_a_repeat =
            chosen.split_last().is_some_and(|(last, before)| before.contains(last));
        if calls.len() >= MAX_CALLS || (chosen.len() >= MAX_CALLS && !ends_in_a_repeat) {
            return self.refuse_or_fail("it has too many calls".into());
        }
        if calls.is_empty() && !self.demand().wants_change() {
            return self.integrate("selection-only", true);
        } else if calls.is_empty() {
            // Going back to an earlier setting is a change. The last call again is none.
            match &chosen[..] {
                [only] if self.made.last() != Some(only) => calls = chosen,
                _ => return self.refuse_or_fail(REPEATED.into()),
            }
        }
        self.complete_calls(&mut calls, env);
        calls.retain(|call| !self.was_tried(call) || self.may_poll(call, env));
        if calls.is_empty() {
            return self.on_duplicate();
        }
        if let Some(question) =
            calls.iter().find_map(|call| self.doubt(call)).filter(|_| self.has_questions_left())
        {
            return self.find_or_ask(&question, env);
        }
        let call = calls.remove(0);
        if self.stores_nothing(&call) {
            return self
                .refuse_or_fail("its content is empty; copy the value from the output".into());
        }
        if self.misses_the_update(&call) {
            return self.refuse_or_fail(
                "the query must have the form UPDATE table SET column = value WHERE condition"
                    .into(),
            );
        }
        if self.is_last_items(&call) {
            return self.refuse_or_fail(REPEATED.into());
        }
        if let Some(code) = self.miscopied_code(&call) {
            return self.refuse_or_fail(format!("it does not have {code}"));
        }
        self.record_decision(&call);
        if self.task().walk.is_some() {
            return self.on_item_choice(call);
        }
        self.queue(calls);
        let progress = &self.task().progress;
        if is_allowed
            && self.offered(&call).is_some_and(is_harmless)
            && self.task().origin == Origin::User
            && self.permits(env) > 1
            && self.pending() > 1
            && progress.tried.is_empty()
            && progress.queued.is_empty()
        {
            self.task_mut().parked = Some(call);
            self.phase = Phase::Preparing;
            return Ok(());
        }
        self.select(call)
    }

    /// The tools in the frame that the model last saw.
    fn shown(&self) -> &[FrameCapability] {
        self.frame()
            .and_then(|frame| frame.tool_positioning_frame.as_ref())
            .map_or(&[], |tools| &tools.capabilities)
    }

    /// Those, and the ways out, as a reply is read against them.
    pub(super) fn shown_specs(&self) -> Vec<ToolSpec> {
        // A frame may have shown less than the whole of a schema.
        let shown = self.shown().iter().map(|shown| {
            let own = self.callable().find(|tool| tool.capability_id == shown.capability_id);
            ToolSpec::new(
                &shown.name,
                "",
                own.map_or(&shown.input_schema, |tool| &tool.input_schema).clone(),
            )
        });
        shown.chain([ASK_USER, NO_TOOL].map(|name| ToolSpec::new(name, "", true.into()))).collect()
    }

    fn was_tried(&self, call: &ToolCall) -> bool {
        let is_same =
            |tried: &CallRecord| tried.tool == call.tool && tried.arguments == call.arguments;
        let progress = &self.task().progress;
        progress.tried.iter().any(is_same)
            || progress.queued.iter().any(|(_, queued)| queued == call)
    }

    fn on_duplicate(&mut self) -> Advance {
        if self.task().walk.is_some() {
            return self.skip_item();
        }
        if self.count_duplicate()? {
            return Ok(());
        }
        // A model that has been told once would only say it a third time.
        let progress = &self.task().progress;
        if progress.hint.is_some()
            || progress.refusals.last().is_some_and(|reason| reason == REPEATED)
        {
            return self.search_again();
        }
        self.refuse(REPEATED.into(), Self::search_again)
    }

    /// Whether the loop guard stopped the run.
    pub(super) fn count_duplicate(&mut self) -> Advance<bool> {
        self.progress().duplicates += 1;
        let is_too_many = self.task().progress.duplicates >= self.settings.guard.max_duplicates;
        if is_too_many {
            self.pause(
                Status::Stopped,
                "max_duplicates",
                "The model kept repeating a call that was already made.".into(),
            )?;
        }
        Ok(is_too_many)
    }

    /// Refuses a call that was given in place of a text. `None` if the reply is no such thing.
    pub(super) fn refuse_stray_call(
        &mut self,
        reply: &ModelReply,
        env: &Environment<'_>,
    ) -> Option<Advance> {
        let Ok(Reply::Calls(calls)) = reply::parse(reply, &[]) else { return None };
        let NamedCall { name, arguments } = calls.into_iter().next()?;
        let is_named = |tool: &&crp_core::CapabilityId| {
            tool.as_str().rsplit('.').next() == Some(&name) || tool.as_str() == name
        };
        let call = ToolCall { tool: self.tools_run.iter().find(is_named)?.clone(), arguments };
        if self.may_poll(&call, env) {
            return Some(self.poll(call, env));
        }
        Some(self.count_duplicate().and_then(|stopped| match stopped {
            true => Ok(()),
            false => self.refuse_or_fail(format!("{REPEATED}; reply in words")),
        }))
    }

    pub(super) fn record_decision(&mut self, call: &ToolCall) {
        let step = &self.task().step;
        let others = self
            .shown()
            .iter()
            .filter(|tool| tool.capability_id != call.tool)
            .map(|tool| tool.capability_id.to_string());
        let findings = self.relevant_findings(&step.clause, step.operation.facts_per_frame());
        let facts = findings
            .into_iter()
            .filter_map(|(_, finding)| finding.seen())
            .filter_map(|seen| seen.evidence.fact_id.clone());
        let (rationale, others, facts) =
            (text::one_line(&step.clause, 200), others.collect(), facts.collect());
        let id = self
            .cso
            .decide(format!("call {}", call.tool), rationale, others, facts)
            .decision_id
            .clone();
        let progress = self.progress();
        let superseded =
            progress.decision.replace(id.clone()).filter(|_| progress.setback.is_some());
        self.records.extend(superseded.map(|earlier| Record::Revise(earlier, id)));
    }

    /// Asks the model again with `reason`, or does `otherwise` once it has had its chances.
    pub(super) fn refuse(
        &mut self,
        reason: String,
        otherwise: impl FnOnce(&mut Self) -> Advance,
    ) -> Advance {
        self.progress().refusals.push(reason.clone());
        self.journal.record("", EventData::ReplyRefused { reason })?;
        match self.task().progress.refusals.len() > MAX_REASKS {
            true if self.pending() > 0 && self.is_past_first_item() => self.skip_item(),
            true => otherwise(self),
            false => Ok(()),
        }
    }

    pub(super) fn refuse_or_fail(&mut self, reason: String) -> Advance {
        let message = format!(
            "The model gave no usable reply in {} tries. The last could not be used: {reason}.",
            MAX_REASKS + 1
        );
        self.refuse(reason, |run| run.pause(Status::Failed, "invalid_reply", message))
    }
}

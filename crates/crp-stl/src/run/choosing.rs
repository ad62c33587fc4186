//! The model's choice of a call, and the reasons to ask it again.

use crp_core::{CallRecord, EventData, ModelReply, ToolCall, Violation, text};
use crp_cso::Record;
use crp_policy::Verdict;

use super::{Advance, Environment, Phase, Run, findings::Finding, tasks::Origin};
use crate::{
    FrameCapability, Status,
    demand::is_harmless,
    frame::contract::{ASK_USER, NO_TOOL},
    reply::{self, Reply},
};

/// How often the model is asked again for one decision.
const MAX_REASKS: usize = 2;
const REPEATED: &str = "it repeats a call that was already made";

impl Run {
    pub(super) fn on_choice(&mut self, reply: &ModelReply, env: &Environment<'_>) -> Advance {
        let task = self.task();
        let needs_a_call = self.demand().needs_a_tool()
            || task.progress.setback.is_some()
            || task.walk.is_some()
            || task.origin != Origin::User;
        let (name, arguments) = match reply::parse(reply) {
            Ok(Reply::Call { name, arguments }) => (name, arguments),
            Ok(Reply::Answer(_)) if needs_a_call => return self.search_again(),
            Ok(Reply::Answer(answer)) => return self.accept_text(answer, "direct-answer"),
            Err(reason) => return self.refuse_or_fail(reason),
        };
        match name.as_str() {
            NO_TOOL => return self.search_again(),
            ASK_USER => {
                return self
                    .on_models_question(arguments["question"].as_str().unwrap_or_default().trim());
            }
            _ => {}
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
        let mut call = ToolCall { tool: tool.capability_id.clone(), arguments };
        self.drop_invented_options(&mut call, env);
        let verdict = env.gate.check(&self.task().progress.offered, &call, None);
        if let Verdict::Deny(Violation::InvalidArguments(problem)) = verdict {
            let reason = format!("the arguments of {name} are wrong: {problem}");
            return self.refuse(reason, |run| {
                run.halt(call.tool.as_str(), &Violation::InvalidArguments(problem))
            });
        }
        if self.was_tried(&call) {
            return self.on_duplicate();
        }
        if let Some(question) = self.doubt(&call).filter(|_| self.has_questions_left()) {
            return self.find_or_ask(&question, env);
        }
        if self.stores_nothing(&call) {
            return self
                .refuse_or_fail("its content is empty; copy the value from the output".into());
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
        let may_wait =
            matches!(verdict, Verdict::Allow(_)) && self.offered(&call).is_some_and(is_harmless);
        if may_wait
            && self.task().origin == Origin::User
            && self.permits(env) > 1
            && self.pending() > 1
            && self.task().progress.tried.is_empty()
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

    fn was_tried(&self, call: &ToolCall) -> bool {
        let is_same =
            |tried: &CallRecord| tried.tool == call.tool && tried.arguments == call.arguments;
        self.task().progress.tried.iter().any(is_same)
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
    fn count_duplicate(&mut self) -> Advance<bool> {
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
    pub(super) fn refuse_stray_call(&mut self, reply: &ModelReply) -> Option<Advance> {
        let Ok(Reply::Call { name, .. }) = reply::parse(reply) else { return None };
        self.tools_run.iter().find(|tool| {
            tool.as_str().rsplit('.').next() == Some(&name) || tool.as_str() == name
        })?;
        Some(self.count_duplicate().and_then(|stopped| match stopped {
            true => Ok(()),
            false => self.refuse_or_fail(format!("{REPEATED}; reply in words")),
        }))
    }

    fn record_decision(&mut self, call: &ToolCall) {
        let step = &self.task().step;
        let others = self
            .shown()
            .iter()
            .filter(|tool| tool.capability_id != call.tool)
            .map(|tool| tool.capability_id.to_string());
        let findings = self.relevant_findings(&step.clause, step.operation.facts_per_frame());
        let facts = findings
            .into_iter()
            .filter_map(Finding::seen)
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

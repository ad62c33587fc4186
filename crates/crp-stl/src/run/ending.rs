//! The ways that a run ends, its outcome, and how it is taken up again.

use crp_core::{
    Breach, Concern, EventData, Grounding, Halt, ProblematicFrame, State, Violation, text,
};
use crp_cso::{Exchange, Log, Session, SessionError};
use serde::{Deserialize, Serialize};

use super::{
    Advance, Asked, Environment, Phase, Run,
    asking::cut_off,
    push_recent,
    tasks::{Origin, Task},
};
use crate::{LoopGuard, Outcome, Status, Warning};

/// The steps that an account of a cut run names, of those done and of those not.
const STEPS_NAMED: usize = 10;
/// The halts that a session keeps, and the warnings that a run does. The events have them all.
const KEPT: usize = 20;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Ending {
    status: Status,
    text: String,
    is_answer: bool,
    /// Where the run was, if it can go on from there.
    paused: Option<(Phase, State)>,
}

impl Ending {
    pub(super) fn answered(status: Status, text: String) -> Self {
        Self { status, text, is_answer: true, paused: None }
    }
}

impl Run {
    /// Makes a stored run ready for [`next`](Self::next), after a crash, a question or a pause.
    /// A change that was under way is asked about, never simply made again.
    pub fn resume(&mut self, guard: LoopGuard, env: &Environment<'_>) {
        self.journal.now = env.now;
        (self.settings.guard, self.totals.iterations) = (guard, 0);
        // The gate must see each tool as it is now.
        for task in &mut self.tasks {
            let waiting =
                task.progress.queued.iter_mut().chain(&mut task.errand).map(|(tool, _)| tool);
            for tool in task.progress.offered.iter_mut().chain(waiting) {
                env.desk.tool(&tool.capability_id).inspect(|&now| tool.clone_from(now));
            }
            task.walk.iter_mut().for_each(|walk| walk.forget_automatic_approval());
        }
        let resumed = self.reopen().and_then(|()| {
            // The policy may have tightened, so a held answer is judged again.
            if let Phase::Asking(Asked::Release(held)) = &self.phase {
                self.phase = Phase::Verifying(held.0.clone());
                self.clarifications.pop();
            }
            if let Phase::Probing { approved, .. } = &mut self.phase {
                *approved = false;
            }
            self.change_under_way(&self.phase)
                .filter(|_| self.handed.is_empty())
                .cloned()
                .map_or(Ok(()), |chosen| self.ask_about_repeating(chosen))
        });
        self.settle(resumed);
    }

    fn reopen(&mut self) -> Advance {
        let Phase::Ended(ending) = &mut self.phase else { return Ok(()) };
        let Some((phase, state)) = ending.paused.take() else { return Ok(()) };
        let plan = self.tasks.iter().filter(|task| task.is_pending()).map(|task| {
            crp_core::PlanStep { operation: task.step.operation, clause: task.title.clone() }
        });
        self.journal
            .restart(EventData::IntentClassified { plan: plan.collect(), depth: self.depth });
        self.analysis = None;
        (self.progress().duplicates, self.progress().evasions) = (0, 0);
        self.progress().refusals.clear();
        match (state, &phase) {
            (State::ToolSelected, Phase::Calling { calls, .. }) => {
                self.record_selection(&calls[0].call)?
            }
            (
                State::ToolSelected,
                Phase::Asking(
                    Asked::Approval(chosen, _)
                    | Asked::ApprovalOfAll(chosen, _)
                    | Asked::Repeat(chosen),
                ),
            ) => self.record_selection(&chosen.call)?,
            (State::OperationPositioned, _) => self.position()?,
            _ => {}
        }
        self.phase = phase;
        Ok(())
    }

    /// Ends an unfinished run for good, because the session has moved on to another request.
    pub fn abandon(&mut self, env: &Environment<'_>) {
        self.journal.now = env.now;
        let phase = match &mut self.phase {
            Phase::Ended(ending) => ending.paused.take().map(|(phase, _)| phase),
            phase => Some(phase.clone()),
        };
        let cut = match &phase {
            Some(Phase::Asking(Asked::Repeat(chosen))) => Some(chosen),
            phase => phase.as_ref().and_then(|phase| self.change_under_way(phase)),
        };
        if let Some(chosen) = cut {
            self.record_call(cut_off(chosen));
            self.cso.changed_at = Some(env.now);
        }
        self.handed.clear();
        if let Some(question) = self.open_question() {
            self.leave_open(question);
        }
        if !matches!(self.phase, Phase::Ended(_)) {
            let ended = self.end(
                Status::Stopped,
                "abandoned",
                "The session went on to another request.".into(),
            );
            self.settle(ended);
        }
    }

    /// The status and text, unless the run is in the middle of its work.
    pub fn standing(&self) -> Option<(Status, &str)> {
        match &self.phase {
            Phase::Ended(ending) => Some((ending.status, &ending.text)),
            _ if !self.handed.is_empty() => {
                Some((Status::Waiting, "It waits for its caller to run a tool."))
            }
            _ => self.open_checkpoint().map(|open| (Status::Waiting, open.question.as_str())),
        }
    }

    /// The outcome as things stand, with its calls and facts read from `session`.
    pub fn outcome(&self, session: &Session) -> Result<Outcome, SessionError> {
        let (status, text) =
            self.standing().unwrap_or((Status::Stopped, "The run was not finished."));
        let (is_answer, resumable) = match &self.phase {
            Phase::Ended(ending) => (ending.is_answer, ending.paused.is_some()),
            _ => (false, true),
        };
        let given = self.analysis.as_ref().filter(|_| is_answer);
        let mut cso = self.cso.clone();
        session.fill(&mut cso)?;
        (cso.operation_state, cso.operation_type) = (self.journal.state(), self.journal.operation);
        cso.open_questions.extend(self.open_question());
        let mut calls = session.latest(Log::Calls, self.totals.calls.min(Outcome::KEPT))?;
        if let Phase::Ended(ending) = &self.phase {
            calls.extend(
                ending
                    .paused
                    .as_ref()
                    .and_then(|(phase, _)| self.change_under_way(phase))
                    .map(cut_off),
            );
        }
        Ok(Outcome {
            session_id: self.session.clone(),
            status,
            text: text.into(),
            continuation_windows: if is_answer { self.totals.windows.max(1) } else { 0 },
            stop: self.totals.stop.filter(|_| is_answer),
            grounding: given.map_or(Grounding::Unverifiable, |report| report.attribution),
            unsupported: given.map(|report| report.listed()).unwrap_or_default(),
            analysis: self.analysis.as_deref().cloned(),
            warnings: self.warnings.clone(),
            suspected_injections: self.totals.injections,
            allowance: self.allowance.clone(),
            operations: self.tasks.iter().map(|task| task.step.operation).collect(),
            execution_mode: self.settings.mode,
            depth_proposed: self.depth_proposed,
            depth: self.depth,
            resumable,
            calls,
            calls_total: self.totals.calls,
            pending_calls: if status == Status::Waiting { self.handed.clone() } else { Vec::new() },
            bearings: self.probes.clone(),
            clarifications: self.clarifications.clone(),
            observation_count: self.totals.observations,
            frame_tokens_total: self.totals.frame_tokens,
            frame_tokens_max: self.totals.largest_frame,
            halted: status == Status::Halted,
            halt: cso.preventive_halt_history.last().filter(|_| status == Status::Halted).cloned(),
            held: self.held(),
            cso,
        })
    }

    fn held(&self) -> Option<Halt> {
        let Phase::Asking(asked) = &self.phase else { return None };
        let (tool, breach) = match asked {
            Asked::Approval(chosen, wanted) | Asked::ApprovalOfAll(chosen, wanted) => {
                (chosen.call.tool.as_str(), wanted.clone().into())
            }
            Asked::Release(held) => ("", held.2.clone().into()),
            Asked::Probe(probe) => {
                let concern = Concern::Class(probe.tool.safety_class());
                (probe.call.tool.as_str(), Violation::RequiresOversight(concern).into())
            }
            Asked::Question | Asked::Repeat(_) => return None,
        };
        Some(Halt::new(
            &self.session,
            self.journal.state(),
            self.task().step.operation,
            tool,
            &breach,
        ))
    }

    pub(super) fn halt(&mut self, tool: &str, violation: &Violation) -> Advance {
        self.halt_until(tool, &violation.clone().into(), None)
    }

    /// With `resumed`, the halt can be lifted by taking the run up again in that phase.
    pub(super) fn halt_until(
        &mut self,
        tool: &str,
        breach: &Breach,
        resumed: Option<Phase>,
    ) -> Advance {
        let halt = Halt::new(
            &self.session,
            self.journal.state(),
            self.task().step.operation,
            tool,
            breach,
        );
        push_recent(&mut self.cso.preventive_halt_history, halt, KEPT);
        self.finish(Status::Halted, &breach.violation.to_string(), breach.explain(tool), resumed)
    }

    /// Records a breach that does not stop the run.
    pub(super) fn warn(&mut self, tool: &str, breach: &Breach) -> Advance {
        let warning =
            Warning::new(ProblematicFrame::new(self.task().step.operation, tool, breach), breach);
        let Warning { frame, message } = warning.clone();
        if !self.warnings.contains(&warning) {
            push_recent(&mut self.warnings, warning, KEPT);
        }
        self.journal.record("", EventData::PolicyWarned { frame, message })
    }

    /// Ends the run without an answer.
    pub(super) fn end(&mut self, status: Status, reason: &str, message: String) -> Advance {
        self.finish(status, reason, message, None)
    }

    /// Ends the run where it can be taken up again.
    pub(super) fn pause(&mut self, status: Status, reason: &str, message: String) -> Advance {
        self.finish(status, reason, message, Some(self.phase.clone()))
    }

    fn finish(
        &mut self,
        status: Status,
        reason: &str,
        message: String,
        resumed: Option<Phase>,
    ) -> Advance {
        let has_begun = self.tasks.iter().any(|task| {
            task.origin == Origin::User
                && (!task.is_pending()
                    || task.walk.as_ref().is_some_and(|walk| walk.share_done() > 0.0))
        });
        let text = if has_begun || status == Status::Stopped {
            format!("{message}{}", self.account())
        } else {
            message
        };
        // A halt is not for the model to see, in this turn or the next.
        self.remember_exchange("That was not done.");
        let paused = resumed.map(|phase| (phase, self.journal.state()));
        self.phase =
            Phase::Ended(Ending { status, text: text.clone(), is_answer: false, paused }.into());
        let halt = self.cso.preventive_halt_history.last().filter(|_| status == Status::Halted);
        let refused = halt.map(|halt| halt.problematic_frame.clone());
        self.journal.record(reason, EventData::Halted { message: text, refused })
    }

    /// What was and was not done.
    pub(super) fn account(&self) -> String {
        let name = |task: &&Task| {
            let tally = task.walk.as_ref().and_then(|walk| walk.tally());
            format!(
                "\n- {}{}",
                text::one_line(&task.title, 120),
                tally.map(|tally| format!(" ({tally})")).unwrap_or_default()
            )
        };
        let (pending, done): (Vec<_>, Vec<_>) =
            self.tasks.iter().partition(|task| task.is_pending());
        let list = |heading: &str, tasks: Vec<&Task>| match tasks.len() {
            0 => String::new(),
            count => {
                let more = if count > STEPS_NAMED {
                    format!("\n- and {} more", count - STEPS_NAMED)
                } else {
                    String::new()
                };
                format!(
                    "\n{heading}:{}{more}",
                    tasks.iter().take(STEPS_NAMED).map(name).collect::<String>()
                )
            }
        };
        let unanswered = if pending.is_empty() { "\nNot done: the answer." } else { "" };
        list("Done", done) + &list("Not done", pending) + unanswered
    }

    pub(super) fn remember_exchange(&mut self, answer: &str) {
        // "And in Oslo?" means nothing to the next turn without the question that it followed.
        let asked = format!("{} {}", text::one_line(&self.tasks[0].context, 200), self.request);
        self.cso.last_exchange = Some(Exchange::new(&asked, answer, self.latest_result()));
    }
}

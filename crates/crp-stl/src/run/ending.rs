//! How a run halts, pauses or ends.

use crp_core::{Breach, EventData, Halt, ProblematicFrame, State, Violation, text};
use crp_cso::Exchange;
use serde::{Deserialize, Serialize};

use super::{
    Advance, Phase, Run, push_recent,
    tasks::{Origin, Task},
};
use crate::{Status, Warning};

/// The steps that an account of a cut run names, of those done and of those not.
const STEPS_NAMED: usize = 10;
/// The halts that a session keeps, and the warnings that a run does. The events have them all.
const KEPT: usize = 20;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Ending {
    pub status: Status,
    pub text: String,
    pub is_answer: bool,
    /// Where the run was, if it can go on from there.
    pub paused: Option<(Phase, State)>,
}

impl Ending {
    pub(super) fn answered(status: Status, text: String) -> Self {
        Self { status, text, is_answer: true, paused: None }
    }
}

impl Run {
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

//! Taking a stored run up again, or giving it up.

use super::{Advance, Asked, Environment, Phase, Run, asking::cut_off};
use crate::{LoopGuard, Status};
use crp_core::{EventData, State};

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
}

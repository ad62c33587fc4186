//! What a run has come to.

use super::{Asked, Phase, Run, asking::cut_off};
use crate::{Outcome, Status};
use crp_core::{Concern, Grounding, Halt, Violation};
use crp_cso::{Log, Session, SessionError};

impl Run {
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
            unsupported: given.map(|report| report.first_unsupported()).unwrap_or_default(),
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
}

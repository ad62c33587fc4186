//! Checkpoints: questions to the user, and approvals.

use crp_core::{EventData, Operation, Violation, text};
use crp_cso::Provenance;
use crp_policy::{Action, Checkpoint, Resolution};

use super::{Advance, Call, Finding, Phase, Run};
use crate::Clarification;

/// The most questions to the user in one step.
pub(super) const MAX_QUESTIONS: usize = 2;

impl Run {
    pub(super) fn ask(&mut self, question: &str) -> Advance {
        self.step.questions += 1;
        self.raise(Checkpoint::question(self.current().operation, question), None)
    }

    pub(super) fn raise(&mut self, checkpoint: Checkpoint, call: Option<Call>) -> Advance {
        let raised = EventData::CheckpointRaised {
            request_id: checkpoint.request_id.clone(),
            question: checkpoint.question.clone(),
        };
        self.clarifications.push(Clarification { checkpoint, resolution: None });
        self.phase = Phase::Asking(call);
        self.journal.record("", raised)
    }

    pub(super) fn on_resolution(&mut self, call: Option<Call>, resolution: Resolution) -> Advance {
        let Some(open) = self.clarifications.last_mut() else { return Ok(()) };
        open.resolution = Some(resolution.clone());
        let Checkpoint { request_id, question, context, .. } = open.checkpoint.clone();
        let answer = resolution.given().map(String::from);
        let resolved = EventData::CheckpointResolved {
            request_id: request_id.clone(),
            reviewer: resolution.reviewer.clone(),
            answer: answer.clone(),
        };
        self.journal.record("", resolved)?;
        match call {
            _ if resolution.action == Action::Abort => self.halt(
                context.as_ref().map_or("", |call| call.tool.as_str()),
                &Violation::UserAborted,
            ),
            Some(call) if resolution.approves() => {
                self.phase = Phase::Calling { call, approved: true };
                Ok(())
            }
            Some(Call::Probe(probe)) => {
                self.leave_probe(*probe, None);
                Ok(())
            }
            Some(Call::Chosen(call)) => {
                let violation = self.offered(&call).map_or(Violation::UnknownCapability, |tool| {
                    Violation::RequiresOversight(tool.safety_class())
                });
                self.halt(call.tool.as_str(), &violation)
            }
            None => {
                if let Some(answer) = &answer {
                    let statement = format!(
                        "You asked me \"{}\" and I said: {answer}",
                        text::one_line(&question, 200)
                    );
                    self.cso.establish(&statement, Provenance::User, request_id);
                    self.findings.push(Finding::Said(statement));
                } else {
                    self.step.questions = MAX_QUESTIONS;
                    self.cso.open_questions.push(question);
                }
                let verdict =
                    if answer.is_some() { "clarified-by-user" } else { "clarify-skipped" };
                self.integrate(verdict, self.current().operation == Operation::Clarify)?;
                self.go_on()
            }
        }
    }
}

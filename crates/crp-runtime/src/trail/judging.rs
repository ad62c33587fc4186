//! A text, before it is given: analysed, judged by the policy, and charged to the budget.

use crp_core::{Breach, EventData, Halt, Operation, ProblematicFrame};
use crp_dpe::{Report, Subject};
use crp_policy::{Checkpoint, Resolution, Ruling};
use crp_stl::Warning;

use super::Trail;
use crate::Error;

/// How much of a text is analysed.
const TEXT_BYTES: usize = 256 * 1024;

impl Trail {
    pub(crate) fn subject(&self, text: &str) -> Subject {
        let mut subject = Subject::new(&text[..text.floor_char_boundary(TEXT_BYTES)]);
        subject.request.clone_from(&self.turn.request);
        subject.domain = self.seat.gate.policy().domain().map(String::from);
        subject
    }

    pub(crate) fn analyse(&self, subject: &Subject) -> Result<Report, Error> {
        self.seat.shared.engine.analyse(subject).map_err(|error| Error::Crashed(error.to_string()))
    }

    /// The warnings about `text`, and the breach for which it is withheld, if there is one.
    pub(crate) fn judge(
        &mut self,
        text: &str,
        report: Option<&Report>,
        review: impl FnOnce(&Checkpoint) -> Option<Resolution>,
    ) -> Result<(Vec<Warning>, Option<Breach>), Error> {
        let (gate, mut warnings) = (self.seat.gate.clone(), Vec::new());
        if let Some(report) = report {
            let (ruling, breaches) =
                gate.judge(&report.assessment(), self.seat.safety.budget, false);
            warnings = self.warn("", &breaches)?;
            match ruling {
                Ruling::Deliver => {}
                Ruling::Hold(approval) => {
                    let held = Checkpoint::release(Operation::Verify, text, approval.concern);
                    if !self.is_approved(held, "Accept the answer that is held?", review)? {
                        return Ok((warnings, Some(approval.into())));
                    }
                }
                Ruling::Revise(breach) | Ruling::Halt(breach) => {
                    return Ok((warnings, Some(breach)));
                }
            }
            if self.seat.settings.charges_risk && report.fidelity.is_some() {
                self.seat.safety.budget = self.seat.safety.budget.charged(report.risk.level);
            }
        }
        Ok((warnings, gate.check_budget(self.seat.safety.budget).err()))
    }

    pub(crate) fn warn(&mut self, tool: &str, breaches: &[Breach]) -> Result<Vec<Warning>, Error> {
        let warning =
            |breach| Warning::new(ProblematicFrame::new(Operation::Generate, tool, breach), breach);
        let warnings: Vec<_> = breaches.iter().map(warning).collect();
        let event = |Warning { frame, message, .. }| EventData::PolicyWarned { frame, message };
        self.record(warnings.iter().cloned().map(event)).map(|()| warnings)
    }

    /// The events have `question` in place of the checkpoint's own, which may show a withheld text.
    pub(crate) fn is_approved(
        &mut self,
        checkpoint: Checkpoint,
        question: &str,
        review: impl FnOnce(&Checkpoint) -> Option<Resolution>,
    ) -> Result<bool, Error> {
        let resolution = review(&checkpoint).unwrap_or_else(Resolution::fallback);
        let (request_id, answer) = (checkpoint.request_id, resolution.given().map(String::from));
        let reviewer = resolution.reviewer.clone();
        self.record([
            EventData::CheckpointRaised {
                request_id: request_id.clone(),
                question: question.into(),
            },
            EventData::CheckpointResolved { request_id, reviewer, answer },
        ])?;
        Ok(resolution.approves())
    }

    pub(crate) fn halt(&self, tool: &str, breach: &Breach) -> Halt {
        Halt::new(self.seat.session.id(), self.state, Operation::Generate, tool, breach)
    }
}

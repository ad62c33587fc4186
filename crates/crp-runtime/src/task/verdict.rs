//! The text, before it is given: analysed, judged by the policy, and charged to the budget.

use crp_ckf::{Extractor, Finding, read_text};
use crp_context::{Continuation, Stop};
use crp_core::{Breach, EventData, Halt, Operation, ProblematicFrame, chain::sha256_hex};
use crp_cso::{Cso, Provenance, Record, excerpt};
use crp_dpe::{Report, Source, Subject};
use crp_policy::{Checkpoint, Ruling};
use crp_stl::{Status, Warning};

use super::{
    DispatchResult,
    job::{Cut, Job},
};
use crate::{Error, reviewer, worker::now};

/// How much of the evidence, and of the text, is analysed.
const EVIDENCE_BYTES: usize = 512 * 1024;
const TEXT_BYTES: usize = 256 * 1024;

/// How a job ended.
pub(super) struct Ending {
    pub status: Status,
    pub text: String,
    pub stop: Option<Stop>,
    /// Why it is not complete.
    pub message: Option<String>,
    pub analysis: Option<Report>,
    pub halt: Option<Halt>,
    pub warnings: Vec<Warning>,
    pub facts_extracted: usize,
}

impl Job {
    pub(super) fn conclude(
        mut self,
        text: &Continuation,
        ended: Result<Stop, Cut>,
    ) -> Result<DispatchResult, Error> {
        let (status, stop, message) = match ended {
            Ok(Stop::TaskComplete) if text.text().trim().is_empty() => {
                (Status::Failed, None, Some("The model wrote nothing.".into()))
            }
            Ok(Stop::TaskComplete) => (Status::Complete, Some(Stop::TaskComplete), None),
            Ok(stop) => (Status::Stopped, Some(stop), Some(stop.explain(text.windows()))),
            Err(Cut::Interrupted) => (Status::Stopped, None, Some("It was interrupted.".into())),
            Err(Cut::Failed(message)) => (Status::Failed, None, Some(message)),
            Err(Cut::Broken(Error::Intent(error))) if text.windows() > 0 => {
                (Status::Failed, None, Some(error.to_string()))
            }
            Err(Cut::Broken(error)) => {
                self.close(
                    Status::Failed,
                    "",
                    EventData::Halted { message: error.to_string(), refused: None },
                    None,
                )?;
                return Err(error);
            }
        };
        let written = if text.windows() == 0 { "" } else { text.text() };
        let analysis = (!written.trim().is_empty())
            .then(|| self.analyse(written, text.windows()))
            .transpose()?;
        let mut ending = Ending {
            status,
            text: written.into(),
            stop,
            message,
            analysis,
            halt: None,
            warnings: Vec::new(),
            facts_extracted: 0,
        };
        if let Err(breach) = self.judge(&mut ending)? {
            let halt = Halt::new(
                self.trail.seat.session.id(),
                self.trail.state(),
                Operation::Generate,
                "",
                &breach,
            );
            (ending.status, ending.text, ending.message, ending.halt) =
                (Status::Halted, String::new(), Some(breach.explain("")), Some(halt));
            ending.analysis = ending.analysis.map(Report::redacted);
            self.trail.dag.redact();
        }
        ending.facts_extracted = self.keep_facts(&ending.text)?;
        let last = match &ending.message {
            Some(message) => EventData::Halted {
                message: message.clone(),
                refused: ending.halt.as_ref().map(|halt| halt.problematic_frame.clone()),
            },
            None => {
                EventData::Complete { answer_hash: format!("sha256:{}", sha256_hex(&ending.text)) }
            }
        };
        self.close(ending.status, &ending.text, last, ending.analysis.as_ref())?;
        let used: Vec<_> = self
            .shown
            .iter()
            .filter_map(|passage| Some(passage.fact.as_ref()?.id))
            .filter(|&id| id > 0)
            .collect();
        if let Some(Err(error)) =
            self.around.knowledge.as_ref().map(|known| known.store().touch(&used))
        {
            tracing::warn!("the use of these passages was not counted: {error}");
        }
        Ok(self.into_result(ending, text))
    }

    fn analyse(&self, text: &str, windows: usize) -> Result<Report, Error> {
        let mut subject = Subject::new(&text[..text.floor_char_boundary(TEXT_BYTES)]);
        let share = EVIDENCE_BYTES / self.shown.len().max(1);
        for passage in &self.shown {
            let source = |fact: &crp_ckf::Fact| {
                format!("{}:\n{}", fact.label(), excerpt(&fact.text, &subject.text, share).text)
            };
            let source =
                passage.fact.as_ref().map(source).map(|text| Source::new(&passage.unit.id, text));
            subject.sources.extend(source);
        }
        subject.request.clone_from(&self.intent.description);
        (subject.windows, subject.domain) =
            (windows, self.trail.seat.gate.policy().domain().map(String::from));
        self.trail
            .seat
            .shared
            .engine
            .analyse(&subject)
            .map_err(|error| Error::Crashed(error.to_string()))
    }

    /// The breach for which the text is withheld, if there is one.
    fn judge(&mut self, ending: &mut Ending) -> Result<Result<(), Breach>, Error> {
        let gate = self.trail.seat.gate.clone();
        if let Some(report) = &ending.analysis {
            let (ruling, breaches) =
                gate.judge(&report.assessment(), self.trail.seat.safety.budget, false);
            let warning = |breach| {
                Warning::new(ProblematicFrame::new(Operation::Generate, "", breach), breach)
            };
            ending.warnings = breaches.iter().map(warning).collect();
            let warned =
                ending.warnings.iter().cloned().map(|Warning { frame, message, .. }| {
                    EventData::PolicyWarned { frame, message }
                });
            self.trail.record(warned)?;
            match ruling {
                Ruling::Deliver => {}
                Ruling::Hold(approval) if self.is_released(&ending.text, approval.concern)? => {}
                Ruling::Hold(approval) => return Ok(Err(approval.into())),
                Ruling::Revise(breach) | Ruling::Halt(breach) => return Ok(Err(breach)),
            }
            if self.trail.seat.settings.charges_risk && report.fidelity.is_some() {
                self.trail.seat.safety.budget =
                    self.trail.seat.safety.budget.charged(report.risk.level);
            }
        }
        Ok(gate.check_transition(self.trail.seat.safety.budget))
    }

    fn is_released(&mut self, text: &str, concern: crp_core::Concern) -> Result<bool, Error> {
        let checkpoint = Checkpoint::release(Operation::Verify, text, concern);
        let resolution = self
            .wait(reviewer::resolve(&*self.around.reviewer, &checkpoint))
            .flatten()
            .unwrap_or_else(crp_policy::Resolution::fallback);
        let (request_id, answer) = (checkpoint.request_id, resolution.given().map(String::from));
        self.trail.record([
            EventData::CheckpointRaised {
                request_id: request_id.clone(),
                question: "Accept the answer that is held?".into(),
            },
            EventData::CheckpointResolved {
                request_id,
                reviewer: resolution.reviewer.clone(),
                answer,
            },
        ])?;
        Ok(resolution.approves())
    }

    /// Extracts from the text, and gives its key sentences to the session. They never become a source.
    fn keep_facts(&mut self, text: &str) -> Result<usize, Error> {
        let (mut facts, mut cso) =
            (read_text("output.md", text), Cso::new("", self.trail.seat.resources.profile, now()));
        Extractor::default().extract(&mut facts)?;
        cso.window_number = self.trail.turn.number;
        for finding in facts.iter().flat_map(|fact| &fact.findings) {
            if let Finding::Key { sentence } = finding {
                cso.establish(sentence, Provenance::Derived, "");
            }
        }
        self.trail.extra.extend(cso.take_records());
        Ok(facts.iter().map(|fact| fact.findings.len()).sum())
    }

    /// The last node has the whole text, and the hash of its report.
    fn close(
        &mut self,
        status: Status,
        text: &str,
        last: EventData,
        report: Option<&Report>,
    ) -> Result<(), Error> {
        let turn = &mut self.trail.turn;
        (turn.status, turn.updated_at) = (Some(status.to_string()), now());
        turn.text = match &last {
            EventData::Halted { message, .. } if text.is_empty() => message.clone(),
            _ => text.into(),
        };
        self.trail.extra.push(Record::Turn(turn.clone()));
        let parent = Vec::from_iter(self.trail.dag.nodes().len().checked_sub(1));
        let events = report.map(Report::event).into_iter().chain([last]);
        self.trail
            .seal(&parent, 0, text, report.map(Report::hash).unwrap_or_default(), events)
            .map(drop)
    }
}

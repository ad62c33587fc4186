//! The answer, before it is given: analysed, judged by the policy, and charged to the budget.

use crp_context::Stop;
use crp_core::{
    Breach, Circuit, EventData, Grounding, Operation, State, Violation, chain::text_hash,
    sensitive, text,
};
use crp_cso::Provenance;
use crp_dpe::{Engine, Report, Source, Subject};
use crp_policy::{Checkpoint, Ruling};
use serde::{Deserialize, Serialize};

use super::{
    Advance, Asked, Environment, Phase, Run,
    ending::Ending,
    findings::{Finding, Kind},
    tasks::Origin,
};
use crate::Status;

/// The most times that one answer is written again (CRP-SPEC-005).
pub(super) const MAX_REVISIONS: u32 = 2;
/// The bytes that are analysed of what the model wrote for a list's items.
const ITEMS_ANALYSED: usize = 128 * 1024;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Draft {
    /// What the model wrote.
    pub written: Option<String>,
    /// What the runtime gathered, which follows that.
    pub reports: Option<String>,
    /// Whether the writing ended before the text did.
    pub is_cut: bool,
}

impl Run {
    pub(super) fn verify(&mut self, draft: Draft, env: &Environment<'_>) -> Advance {
        if self.fail_if_unchanged(env)? || self.begin_review(&draft)? {
            return Ok(());
        }
        // What the model wrote for the items of a list is its own text too.
        let items = draft.reports.as_deref().filter(|_| self.has_written_items());
        let items = items.map(|items| &items[..items.floor_char_boundary(ITEMS_ANALYSED)]);
        let own: Vec<_> = draft.written.as_deref().into_iter().chain(items).collect();
        let mut subject =
            if own.is_empty() { Subject::default() } else { self.subject(&own.join("\n")) };
        subject.domain = env.gate.policy().domain().map(String::from);
        let mut report = match env.engine.analyse(&subject) {
            Ok(report) => report,
            Err(error) => {
                return self.end(
                    Status::Failed,
                    "not_analysed",
                    format!("The answer was not given: {error}."),
                );
            }
        };
        if own.is_empty() && self.totals.calls > 0 {
            report.attribution = Grounding::ContextGrounded;
        }
        let gathered = sensitive::kinds(draft.reports.as_deref().unwrap_or_default());
        let gathered: Vec<_> = gathered
            .into_iter()
            .filter(|kind| !kind.is_secret() && !report.personal_data.contains(kind))
            .collect();
        report.personal_data.extend(gathered);

        let may_revise = draft.written.is_some()
            && !draft.is_cut
            && self.pending() == 0
            && self.totals.revisions < MAX_REVISIONS;
        let (ruling, warnings) =
            env.gate.judge(&report.assessment(), self.allowance.budget, may_revise);
        if let Ruling::Revise(breach) = &ruling {
            return self.revise(breach, &report);
        }
        warnings.iter().try_for_each(|breach| self.warn("", breach))?;
        match ruling {
            Ruling::Halt(breach) => self.withhold(report, &breach, None),
            Ruling::Hold(approval) => {
                let checkpoint =
                    Checkpoint::release(Operation::Verify, &self.wording(&draft), approval.concern);
                self.raise(checkpoint, Asked::Release(Box::new((draft, report, approval))))
            }
            _ => self.deliver(draft, report),
        }
    }

    /// The model is told what is wrong in plain words, and nothing of the policy.
    fn revise(&mut self, breach: &Breach, report: &Report) -> Advance {
        let reason = match (&breach.violation, complaint(&report.unsupported())) {
            (_, Some(complaint)) => complaint,
            (Violation::Answer(fault), _) => fault.describe().into(),
            _ => "it says things that the results do not".into(),
        };
        self.write_again(reason)
    }

    pub(super) fn write_again(&mut self, reason: String) -> Advance {
        self.totals.revisions += 1;
        self.close_pass()?;
        self.journal.operation = Some(Operation::Revise);
        self.journal
            .record("", EventData::OperationPositioned { clause: "Revise the answer".into() })?;
        self.progress().refusals = vec![reason.clone()];
        self.phase = Phase::Writing;
        self.journal.record("", EventData::ReplyRefused { reason })
    }

    pub(super) fn withhold(
        &mut self,
        report: Report,
        breach: &Breach,
        resumed: Option<Phase>,
    ) -> Advance {
        self.record_analysis(report.redacted())?;
        self.halt_until("", breach, resumed)
    }

    pub(super) fn deliver(&mut self, draft: Draft, report: Report) -> Advance {
        // What the model says unaided is marked as such, and has no source to be false to.
        if self.settings.charges_risk && report.fidelity.is_some() {
            self.allowance.budget = self.allowance.budget.charged(report.risk.level);
        }
        if self.allowance.budget.circuit() == Circuit::Open {
            return self.withhold(report, &Violation::BudgetDepleted.into(), None);
        }
        let text = self.wording(&draft);
        self.record_analysis(report)?;
        let status = if draft.is_cut {
            let stop = self.totals.stop.unwrap_or(Stop::LimitReached);
            self.end(Status::Stopped, &stop.to_string(), stop.explain(self.totals.windows))?;
            Status::Stopped
        } else {
            self.conclude(&text)?
        };
        self.phase = Phase::Ended(Ending::answered(status, text).into());
        Ok(())
    }

    fn conclude(&mut self, text: &str) -> Advance<Status> {
        self.note_exchange(&self.request.clone(), text);
        self.remember_exchange(text);
        let failed = self
            .tasks
            .iter()
            .filter_map(|task| task.walk.as_ref())
            .find(|walk| walk.has_failed_a_change());
        if let Some(message) = failed.and_then(|walk| walk.tally()) {
            self.journal.record("items_failed", EventData::Halted { message, refused: None })?;
            return Ok(Status::Failed);
        }
        // A resumed run may have had nothing left but to answer.
        if self.journal.state() != State::Integrated {
            self.integrate("direct-generation", false)?;
        }
        self.journal.record("", EventData::Complete { answer_hash: text_hash(text) })?;
        Ok(Status::Complete)
    }

    pub(super) fn note_exchange(&mut self, asked: &str, answered: &str) {
        let [asked, answered] = [asked, answered].map(|text| text::one_line(text, 200));
        let exchange = format!("Earlier I asked \"{asked}\" and you said: {answered}");
        self.derive(&exchange, Provenance::Conversation);
    }

    fn has_written_items(&self) -> bool {
        self.tasks.iter().any(|task| task.walk.as_ref().is_some_and(|walk| walk.is_written))
    }

    fn wording(&self, draft: &Draft) -> String {
        let is_unfinished = if draft.is_cut { self.tasks.len() > 1 } else { self.pending() > 0 };
        let left = is_unfinished.then(|| self.account().trim_start().to_owned());
        draft
            .written
            .iter()
            .chain(&draft.reports)
            .chain(&left)
            .map(String::as_str)
            .collect::<Vec<_>>()
            .join("\n\n")
    }

    fn record_analysis(&mut self, report: Report) -> Advance {
        let checked = report.event();
        let detail = report.attribution.to_string();
        self.analysis = Some(report.into());
        self.journal.record(detail, checked)
    }

    /// What `text` has invented or changed. This needs no model, so every text gets it.
    pub(super) fn unsupported(&self, text: &str) -> Vec<String> {
        let subject = self.subject(text);
        let report = (!subject.sources.is_empty())
            .then(|| Engine::default().analyse(&subject).ok())
            .flatten();
        report.map(|report| report.first_unsupported()).unwrap_or_default()
    }

    /// `text`, with as much of each result as a frame could have shown.
    fn subject(&self, text: &str) -> Subject {
        let mut subject = Subject::new(text);
        subject.request = format!("{}\n{}", self.instructions, self.request).trim_start().into();
        for finding in &self.findings {
            match finding {
                Finding::Result(seen) if seen.kind == Kind::Report && self.has_written_items() => {}
                Finding::Result(seen) => {
                    let reading = &seen.evidence.reading;
                    // The model wrote the arguments, so they prove nothing unless they took effect.
                    let call =
                        Some(seen.evidence.call.clone()).filter(|_| seen.kind == Kind::Change);
                    let notes = call
                        .into_iter()
                        .chain(reading.items.map(|count| format!("{count} items in all")))
                        .chain(reading.part.clone());
                    let text =
                        notes.fold(reading.text.clone(), |text, note| format!("{text}\n\n{note}"));
                    let mut source = Source::new(
                        seen.evidence.fact_id.as_ref().unwrap_or(&seen.evidence.scratch_id),
                        text,
                    );
                    source.importance =
                        if matches!(seen.kind, Kind::Read | Kind::Change) { 0.8 } else { 0.5 };
                    subject.sources.push(source);
                }
                Finding::Said(_) | Finding::Exchange { .. } => {
                    subject.request.extend(["\n", &finding.words()])
                }
                Finding::Written(_) => {}
            }
        }
        let asked =
            self.tasks.iter().filter(|task| task.origin == Origin::User && task.walk.is_none());
        subject.sub_queries = asked.map(|task| task.question.clone()).collect();
        subject.earlier.extend(self.cso.last_exchange.iter().map(|last| last.answered.clone()));
        (subject.windows, subject.loop_depth) = (self.totals.windows, self.allowance.depth);
        subject
    }
}

/// Why the model is asked again. It is not told what to say, since the analysis may be wrong.
pub(super) fn complaint(unsupported: &[impl AsRef<str>]) -> Option<String> {
    let words: Vec<_> = unsupported.iter().take(10).map(AsRef::as_ref).collect();
    (!words.is_empty()).then(|| format!("the results do not bear out {}", words.join(", ")))
}

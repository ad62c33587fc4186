//! Steps that are done in words, and the answer.

use crp_context::{Continuation, Stop};
use crp_core::{ModelReply, Operation, text};
use crp_cso::{ItemEnding, Provenance};

use super::{
    Advance, Consultation, Environment, Phase, Run,
    findings::{Finding, Kind},
    verifying::{Draft, MAX_REVISIONS, complaint},
};
use crate::{Settings, codes};

impl Run {
    /// Every step is done. A list's report needs no model, and anything else found does.
    pub(super) fn close(&mut self) -> Advance {
        let is_untold = |finding: &Finding| match finding {
            Finding::Result(seen) => matches!(seen.kind, Kind::Read | Kind::Change),
            Finding::Said(_) | Finding::Exchange { .. } => false,
            Finding::Written(_) => true,
        };
        let is_all_reported = !self.reports().is_empty() && !self.findings.iter().any(is_untold);
        self.phase = if is_all_reported {
            Phase::Consulting(Consultation::Reports(None))
        } else {
            Phase::Writing
        };
        Ok(())
    }

    pub(super) fn begin_text(&self) -> Continuation {
        let Settings { continuation_windows, max_continuation_windows, can_prefill, .. } =
            self.settings;
        // The request's sections are not those of a list's item, or of the answer once they are written.
        let is_other_text = match self.pending() {
            0 => self.findings.iter().any(|finding| matches!(finding, Finding::Written(_))),
            _ => self.task().walk.is_some(),
        };
        let task = if is_other_text { "" } else { self.assignment() };
        let text = Continuation::new(task, self.reply_tokens, continuation_windows, can_prefill);
        max_continuation_windows.into_iter().fold(text, Continuation::with_max_windows)
    }

    pub(super) fn on_text(&mut self, reply: &ModelReply, env: &Environment<'_>) -> Advance {
        let mut written = self.progress().text.take().unwrap_or_else(|| self.begin_text());
        if written.windows() == 0
            && let Some(refused) = self.refuse_stray_call(reply, env)
        {
            return refused;
        }
        let Some(stop) = written.absorb(reply) else {
            self.progress().text = Some(written);
            return Ok(());
        };
        let is_cut = stop != Stop::TaskComplete;
        (self.totals.windows, self.totals.stop) = (written.windows(), Some(stop));
        let results: Vec<_> = self
            .findings
            .iter()
            .filter_map(Finding::seen)
            .map(|seen| seen.evidence.reading.text.as_str())
            .collect();
        let text = codes::with_whole_codes(written.text().trim(), &results.join("\n"));
        if !text.contains(char::is_alphanumeric) {
            return match self.progress().draft.take() {
                Some((draft, _)) => self.accept_text(draft, "direct-generation"),
                None => self.refuse_or_fail("it was empty".into()),
            };
        }
        if self.task().step.operation == Operation::Clarify && !self.is_answering() {
            return self.ask(&text);
        }
        if is_cut && (self.pending() == 0 || self.task().walk.is_none()) {
            self.phase = Phase::Verifying(Draft { written: Some(text), reports: None, is_cut });
            return Ok(());
        }
        let unsupported = self.unsupported(&text);
        let text = match (self.progress().draft.take(), complaint(&unsupported)) {
            (Some((draft, faults)), _) if faults <= unsupported.len() => draft,
            (None, Some(reason))
                if self.totals.revisions < MAX_REVISIONS && written.windows() == 1 =>
            {
                self.totals.revisions += u32::from(self.is_answering());
                self.progress().draft = Some((text.clone(), unsupported.len()));
                return self.refuse(reason, |run| run.accept_text(text, "direct-generation"));
            }
            _ => text,
        };
        self.accept_text(text, "direct-generation")
    }

    /// Takes `text` as the work of the step in hand, or as the answer.
    pub(super) fn accept_text(&mut self, text: String, verdict: &str) -> Advance {
        if self.pending() > 0 && self.task().walk.is_some() {
            self.totals.iterations += 1;
            return self.end_item(ItemEnding::Done(text::one_line(&text, 2000)));
        }
        // A reply to a frame of tools saw one clause, so it answers only a plan of one step.
        let is_answer =
            self.is_answering() && (matches!(self.phase, Phase::Writing) || self.tasks.len() == 1);
        if self.pending() > 0 {
            self.totals.iterations += 1;
            self.integrate(verdict, true)?;
        }
        if !is_answer {
            self.derive(&text::one_line(&text, 200), Provenance::Derived);
            self.findings.push(Finding::Written(text));
            return Ok(());
        }
        self.phase = if self.reports().is_empty() {
            Phase::Verifying(Draft { written: Some(text), reports: None, is_cut: false })
        } else {
            Phase::Consulting(Consultation::Reports(Some(text)))
        };
        Ok(())
    }

    /// Establishes something that falls if a result behind it does.
    pub(super) fn derive(&mut self, statement: &str, provenance: Provenance) {
        let facts: Vec<_> = self
            .findings
            .iter()
            .filter_map(|finding| finding.seen()?.evidence.fact_id.clone())
            .collect();
        let id = self.cso.establish(statement, provenance, "").fact_id.clone();
        self.cso.depend(&id, &facts);
    }
}

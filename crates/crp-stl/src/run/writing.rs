//! Steps that are done in words, and the answer.

use crp_core::{
    EventData, FinishReason, Grounding, ModelReply, Operation, State, chain::sha256_hex, text,
};
use crp_cso::{ItemEnding, Provenance};

use super::{
    Advance, Consultation, Phase, Run,
    ending::Ending,
    findings::{Finding, Kind},
};
use crate::{
    Status,
    grounding::{self, Check},
};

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

    pub(super) fn on_text(&mut self, reply: &ModelReply) -> Advance {
        if let Some(refused) = self.refuse_stray_call(reply) {
            return refused;
        }
        let is_cut = reply.finish != FinishReason::Stop;
        let mut windows = std::mem::take(&mut self.progress().windows);
        windows.push(reply.text.clone());
        if is_cut && windows.len() < self.settings.continuation_windows {
            self.progress().windows = windows;
            return Ok(());
        }
        self.totals.windows = windows.len();
        let results: Vec<_> = self
            .findings
            .iter()
            .filter_map(Finding::seen)
            .map(|seen| seen.evidence.reading.text.as_str())
            .collect();
        let text = grounding::with_whole_codes(windows.concat().trim(), &results.join("\n"));
        if !text.contains(char::is_alphanumeric) {
            return match self.progress().draft.take() {
                Some((draft, _)) => self.accept_text(draft, "direct-generation"),
                None => self.refuse_or_fail("it was empty".into()),
            };
        }
        if self.task().step.operation == Operation::Clarify && !self.is_answering() {
            return self.ask(&text);
        }
        let check = self.check(&text);
        if is_cut && (self.pending() == 0 || self.task().walk.is_none()) {
            let text =
                if self.tasks.len() > 1 { format!("{text}\n{}", self.account()) } else { text };
            self.end(
                Status::Stopped,
                "output_limit",
                format!("The reply was cut off at the limit of {} tokens.", self.reply_tokens),
            )?;
            self.phase = Phase::Ended(Ending::answered(Status::Stopped, text, check).into());
            return Ok(());
        }
        let text = match self.progress().draft.take() {
            Some((draft, earlier)) if earlier.unsupported.len() <= check.unsupported.len() => draft,
            None if !check.unsupported.is_empty() => {
                let reason = format!("the results do not mention {}", check.unsupported.join(", "));
                self.progress().draft = Some((text.clone(), check));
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
        if self.reports().is_empty() {
            return self.complete(Some(text), None);
        }
        self.phase = Phase::Consulting(Consultation::Reports(Some(text)));
        Ok(())
    }

    /// Ends with what the model wrote, and after it what the runtime gathered.
    pub(super) fn complete(&mut self, written: Option<String>, reports: Option<String>) -> Advance {
        let grounding =
            if self.totals.calls > 0 { Grounding::ContextGrounded } else { Grounding::Parametric };
        let copied = Check { grounding, unsupported: Vec::new() };
        let check = written.as_ref().map_or(copied, |text| self.check(text));
        let left = (self.pending() > 0).then(|| self.account().trim_start().to_owned());
        let text = written.into_iter().chain(reports).chain(left).collect::<Vec<_>>().join("\n\n");
        let Check { grounding, unsupported } = check.clone();
        self.journal
            .record(grounding.to_string(), EventData::AnswerChecked { grounding, unsupported })?;
        self.derive(
            &format!(
                "Earlier I asked \"{}\" and you said: {}",
                text::one_line(&self.request, 200),
                text::one_line(&text, 200)
            ),
            Provenance::Conversation,
        );
        self.remember_exchange(&text);

        let failed = self
            .tasks
            .iter()
            .filter_map(|task| task.walk.as_ref())
            .find(|walk| walk.has_failed_a_change());
        let status = if let Some(message) = failed.and_then(|walk| walk.tally()) {
            self.journal.record("items_failed", EventData::Halted { message })?;
            Status::Failed
        } else {
            // A resumed run may have had nothing left but to answer.
            if self.journal.state() != State::Integrated {
                self.integrate("direct-generation", false)?;
            }
            self.journal.record(
                "",
                EventData::Complete { answer_hash: format!("sha256:{}", sha256_hex(&text)) },
            )?;
            Status::Complete
        };
        self.phase = Phase::Ended(Ending::answered(status, text, check).into());
        Ok(())
    }

    /// Establishes something that falls if a result behind it does.
    fn derive(&mut self, statement: &str, provenance: Provenance) {
        let facts: Vec<_> = self
            .findings
            .iter()
            .filter_map(|finding| finding.seen()?.evidence.fact_id.clone())
            .collect();
        let id = self.cso.establish(statement, provenance, "").fact_id.clone();
        self.cso.depend(&id, &facts);
    }

    /// Compares `text` with as much of each result as a frame could have shown.
    fn check(&self, text: &str) -> Check {
        let (mut results, mut given) = (None::<String>, self.request.clone());
        for finding in &self.findings {
            match finding {
                Finding::Result(seen) => {
                    let reading = &seen.evidence.reading;
                    // The model wrote the arguments, so they prove nothing unless they took effect.
                    let call =
                        if seen.kind == Kind::Change { seen.evidence.call.as_str() } else { "" };
                    let count = reading.items.map(|count| count.to_string()).unwrap_or_default();
                    let part = reading.part.as_deref().unwrap_or_default();
                    results
                        .get_or_insert_default()
                        .push_str(&format!("{call} {count} {part}\n{}\n", reading.text));
                }
                Finding::Said(_) | Finding::Exchange { .. } => {
                    given.push_str(&format!("\n{}", finding.words()))
                }
                Finding::Written(_) => {}
            }
        }
        grounding::check(text, results.as_deref(), &given)
    }
}

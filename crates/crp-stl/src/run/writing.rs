//! Steps that are done in words, and the answer.

use crp_core::{EventData, FinishReason, ModelReply, Operation, chain::sha256_hex, text};
use crp_cso::Provenance;

use super::{Advance, Ending, Finding, Phase, Run};
use crate::{
    Status,
    frame::evidence::Evidence,
    grounding::{self, Check},
};

impl Run {
    pub(super) fn on_text(&mut self, reply: &ModelReply) -> Advance {
        let text = reply.text.trim().to_owned();
        if !text.contains(char::is_alphanumeric) {
            return match self.step.draft.take() {
                Some((draft, _)) => self.accept_text(draft, "direct-generation"),
                None => self.refuse_or_fail("it was empty".into()),
            };
        }
        if self.current().operation == Operation::Clarify && !self.is_answering() {
            return self.ask(&text);
        }
        if reply.finish != FinishReason::Stop {
            let check = Some(self.check(&text));
            let message =
                format!("The reply was cut off at the limit of {} tokens.", self.reply_tokens);
            self.end(Status::Stopped, "output_limit", message)?;
            self.phase = Phase::Ended(Ending { status: Status::Stopped, text, check });
            return Ok(());
        }

        let check = self.check(&text);
        let text = match self.step.draft.take() {
            Some((draft, earlier)) if earlier.unsupported.len() <= check.unsupported.len() => draft,
            None if !check.unsupported.is_empty() => {
                let reason = format!("the results do not mention {}", check.unsupported.join(", "));
                self.step.draft = Some((text.clone(), check));
                return self.refuse(reason, |run| run.accept_text(text, "direct-generation"));
            }
            _ => text,
        };
        self.accept_text(text, "direct-generation")
    }

    /// Takes `text` as the work of the step in hand, or as the answer.
    pub(super) fn accept_text(&mut self, text: String, verdict: &str) -> Advance {
        // A reply to a frame of tools saw one clause, so it answers only a plan of one step.
        let is_answer = self.is_answering()
            && (matches!(self.phase, Phase::Writing) || self.plan.steps.len() == 1);
        let check = self.check(&text);
        if self.steps_done() < self.plan.steps.len() {
            self.integrate(verdict, true)?;
        }
        if !is_answer {
            self.cso.establish(text::one_line(&text, 200), Provenance::Derived, "");
            self.findings.push(Finding::Written(text));
            return self.go_on();
        }
        let Check { grounding, unsupported } = check.clone();
        self.journal
            .record(grounding.to_string(), EventData::AnswerChecked { grounding, unsupported })?;
        self.journal.record(
            "",
            EventData::Complete { answer_hash: format!("sha256:{}", sha256_hex(&text)) },
        )?;
        self.phase = Phase::Ended(Ending { status: Status::Complete, text, check: Some(check) });
        Ok(())
    }

    /// Compares `text` with as much of each result as a frame could have shown.
    fn check(&self, text: &str) -> Check {
        let question = self.frame().map_or(&self.request, |frame| &frame.assignment);
        let (mut results, mut given) = (None::<String>, self.request.clone());
        for finding in &self.findings {
            match finding {
                Finding::Result { scratch_id, changed, .. } => {
                    let Some(entry) = self.scratch.get(scratch_id) else { continue };
                    let shown = Evidence::of(entry, question, self.full_allowance());
                    // The model wrote the arguments, so they prove nothing unless they took effect.
                    let call = if *changed { shown.call.as_str() } else { "" };
                    let count = shown.items.map(|count| count.to_string()).unwrap_or_default();
                    results
                        .get_or_insert_default()
                        .push_str(&format!("{call} {count}\n{}\n", shown.text));
                }
                Finding::Said(said) => given.push_str(&format!("\n{said}")),
                Finding::Written(_) => {}
            }
        }
        grounding::check(text, results.as_deref(), &given)
    }
}

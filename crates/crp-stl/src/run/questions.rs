//! Asks for one small decision after its worked examples, and remembers the labels that the model chose.

use crp_core::{ModelRequest, chain::sha256_hex};
use serde_json::Value;

use super::{
    Advance, Run,
    state::{Awaiting, Decision},
};
use crate::{
    Environment, Step,
    few_shot::{FewShot, Topic},
    frame::prompt,
};

impl Run {
    /// Whether the model chooses the second of the topic's labels for `subject`.
    pub(super) fn judge(
        &mut self,
        topic: Topic,
        subject: &str,
        env: &Environment<'_>,
    ) -> Advance<bool> {
        self.judge_within(topic, &|_, _| subject.into(), env)
    }

    /// Like `judge`, for a subject that quotes findings. `subject` is given the most bytes that it may quote.
    pub(super) fn judge_within(
        &mut self,
        topic: Topic,
        subject: &dyn Fn(&Self, usize) -> String,
        env: &Environment<'_>,
    ) -> Advance<bool> {
        let hash = key(&subject(self, self.full_allowance()));
        if let Some(choice) = self.judgements.get(topic, &hash) {
            return Ok(choice);
        }
        let request = |run: &Self, bytes, examples| {
            topic.request(&subject(run, bytes), examples, run.budget.reply)
        };
        self.ask_taught(Decision::Label(topic, hash), &request, env)
    }

    /// Puts `choice` in place of the model's earlier one.
    pub(super) fn overrule(&mut self, topic: Topic, subject: &str, choice: bool) {
        self.judgements.add(topic, key(subject), choice);
    }

    /// An invalid reply counts as the first label, unless that would allow a change, in which case it fails safe.
    pub(super) fn on_label(&mut self, topic: Topic, subject: String, reply: &Value) -> Advance {
        let mut choice =
            topic.read(reply).unwrap_or(matches!(topic, Topic::Mandate | Topic::Effect));
        // If the quoted answer has a number that is in no result, the model invented it, so treat
        // the answer as missing.
        if let Some(answer) = reply["answer"].as_str().filter(|_| topic == Topic::Answer) {
            let shown =
                format!("{}{}", self.quoted(|_| true, self.full_allowance()), self.step_words());
            choice &=
                answer.split(|c: char| !c.is_ascii_digit()).all(|number| shown.contains(number));
            self.progress().lead = Some(answer.into());
        }
        self.judgements.add(topic, subject, choice);
        self.journal.note(topic.decided(choice));
        Ok(())
    }

    /// Asks for JSON that satisfies `schema`, after the examples of `few_shot`.
    pub(super) fn ask_after<T>(
        &mut self,
        few_shot: &FewShot,
        decision: Decision,
        subject: &dyn Fn(&Self, usize) -> String,
        schema: &Value,
        env: &Environment<'_>,
    ) -> Advance<T> {
        let request = |run: &Self, bytes, examples| {
            let refusal =
                run.refusal(bytes).map(|refusal| format!("\n\n{refusal}")).unwrap_or_default();
            few_shot.request(
                &(subject(run, bytes) + &refusal),
                examples,
                schema.clone(),
                run.budget.reply,
            )
        };
        self.ask_taught(decision, &request, env)
    }

    /// To fit the frame, findings shrink to a quarter before any example is dropped.
    fn ask_taught<T>(
        &mut self,
        decision: Decision,
        request: &dyn Fn(&Self, usize, usize) -> ModelRequest,
        env: &Environment<'_>,
    ) -> Advance<T> {
        let least = self.full_allowance() / 4;
        let shrinking =
            self.allowances().take_while(|&bytes| bytes >= least).map(|bytes| (bytes, usize::MAX));
        let smallest = self.allowances().filter(|&bytes| bytes < least).map(|bytes| (bytes, 0));
        for (bytes, examples) in shrinking.chain([(least, 4), (least, 2)]).chain(smallest) {
            let request = request(self, bytes, examples);
            let tokens = prompt::tokens(&request, env.count_tokens);
            if tokens <= self.budget.frame {
                return self.wait(Awaiting::Reply(decision, tokens), Step::Generate(request));
            }
        }
        self.fail_for_room()
    }
}

fn key(subject: &str) -> String {
    sha256_hex(subject)[..16].to_owned()
}

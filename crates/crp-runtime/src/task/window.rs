//! One exchange with the model, which is a window or a small choice: compiled, sent and recorded.

use std::time::Instant;

use crp_context::{Budget, Cue, Input, IntentError, Part, Unit, compile, envelope};
use crp_core::{EventData, LedgerState, ModelReply, ProviderError};
use crp_stl::DispatchChoice;
use crp_text as text;

use super::{
    job::{Job, JobError},
    passage::{Material, Passage},
};

/// The most passages that a small model is given to choose among.
const FEW: usize = 8;
/// Enough for the reply to a small choice, however short the answer must be.
const LABEL_TOKENS: usize = 24;

impl Job {
    /// The standing instructions, and what they and the chat template cost.
    pub(super) fn system(&self, has_passages: bool) -> Part {
        let usual = || envelope::instructions(has_passages, self.intent.expected_output_type);
        let text = self.intent.system_prompt.clone().unwrap_or_else(usual);
        Part::new(&text, self.count(&text) + envelope::TEMPLATE_TOKENS)
    }

    /// The reply to `task`, and its node, which is a child of `parents`.
    pub(super) async fn window(
        &mut self,
        parents: &[usize],
        material: &Material,
        task: &str,
        cue: &Cue,
        max_tokens: usize,
    ) -> Result<(ModelReply, usize), JobError> {
        let input = self.offer(material, task, cue);
        let output = compile(&*self.turn.claimed.shared.compiler, &input);
        let (selection, tokens) = (&output.selection, output.selection.ledger.total);
        if selection.ledger.state == LedgerState::OverLimit {
            return Err(IntentError::TooLong { tokens, room: self.limit }.into());
        }
        let by_rank = selection.selected_context_units.iter();
        let (given, found): (Vec<&Passage>, Vec<_>) = by_rank
            .filter_map(|id| material.passages.iter().find(|passage| passage.unit.id == *id))
            .partition(|passage| passage.unit.required);
        let said =
            material.memories.iter().chain(&material.turns).filter(|unit| selection.has(&unit.id));
        let passages = given
            .iter()
            .copied()
            .chain(envelope::best_at_the_ends(found.clone()))
            .map(|passage| &passage.unit);
        let texts: Vec<_> = passages.chain(said).map(|unit| unit.text.as_str()).collect();
        let request = envelope::request(&input.task.text, &texts, task, cue, max_tokens);

        let clause = text::one_line(cue.section.as_deref().unwrap_or(task), 200);
        self.turn.record([EventData::OperationPositioned { clause }, output.event()])?;
        self.turn.commit()?;
        let (claimed, asked) = (&self.turn.claimed, Instant::now());
        let may_stream = claimed.gate.lets_drafts_through(claimed.safety.budget);
        let reply =
            self.port.generate(request, may_stream.then(|| claimed.session.id().clone())).await;
        let reply = reply.ok_or(JobError::Interrupted)?;
        let reply = reply.map_err(|error| JobError::Failed(error.to_string()))?;
        self.telemetry
            .runtime_seconds
            .push((asked - std::mem::replace(&mut self.lap, Instant::now())).as_secs_f64());
        self.telemetry.model_seconds.push((self.lap - asked).as_secs_f64());

        self.turn.record_reply(&reply, tokens)?;
        let node = self.turn.seal(parents, tokens, &reply.text, None)?;
        self.coverage.record(found.iter().map(|passage| passage.unit.id.as_str()), &reply.text);
        for passage in given.into_iter().chain(found).filter(|passage| passage.fact.is_some()) {
            if self.shown.iter().all(|shown| shown.unit.id != passage.unit.id) {
                self.shown.push(passage.clone());
            }
        }
        self.offered = self.offered.max(material.passages.len()).max(self.shown.len());
        self.contexts.push(output);
        Ok((reply, node))
    }

    /// Whether the model says that it is so. It is not asked if its window has no room for the question.
    pub(super) async fn decide(&mut self, choice: DispatchChoice) -> Result<bool, JobError> {
        let (window, max_tokens) = (self.limit + self.reserve, self.reserve.max(LABEL_TOKENS));
        let request = choice.request(window, max_tokens, &|text| self.count(text));
        let Some((request, tokens)) = request else { return Ok(false) };
        let asked = Instant::now();
        let reply = match self.port.generate(request, None).await.ok_or(JobError::Interrupted)? {
            Ok(reply) => reply,
            // A model that cannot give a label may still answer the task.
            Err(ProviderError::BadReply { reply, .. }) => *reply,
            Err(error) => return Err(JobError::Failed(error.to_string())),
        };
        // The telemetry has an entry for each window, so this wait is left out of it.
        self.lap += asked.elapsed();
        let (is_so, decided) = choice.read(&reply);
        self.turn.record_reply(&reply, tokens)?;
        self.turn.record([decided])?;
        Ok(is_so)
    }

    fn offer(&self, material: &Material, task: &str, cue: &Cue) -> Input {
        let is_given = material.passages.iter().any(|passage| passage.unit.required);
        let mut budget = Budget::new(self.limit);
        if is_given || (!self.is_small() && !material.passages.is_empty()) {
            budget = Budget::filling(self.limit);
        } else {
            budget.max_candidates = Some(FEW);
        }
        let mut input = Input::new(
            self.system(!material.passages.is_empty()),
            Part::new(task, self.count(task)),
            budget,
        );
        input.project_context_candidates =
            material.passages.iter().map(|passage| passage.unit.clone()).collect();
        (input.recent_turns, input.memory_candidates) =
            (material.turns.clone(), material.memories.clone());
        let so_far = format!("{}\n\n{}", cue.notes, cue.reply_start);
        input.active_state.extend(
            (!so_far.trim().is_empty())
                .then(|| Unit::required("text-so-far", &so_far, self.count(&so_far))),
        );
        input
    }
}

//! Writes a job's text, window by window.

use crp_context::{Continuation, GroundingMode, OutputType, Stop};
use crp_stl::judging::MAX_REVISIONS;

use super::{
    DispatchResult,
    job::{Job, JobError},
    passage::Material,
};
use crate::Error;

/// The windows that a text may take beside those of its sections, unless the task says.
const WINDOWS: usize = 10;

/// The most of the text so far that a later window is shown.
const TAIL_BYTES: usize = 1500;

impl Job {
    pub(super) async fn run(mut self) -> Result<DispatchResult, Error> {
        let mut text = self.begin_text();
        let ended = match self.turn.claimed.gate.check_budget(self.turn.claimed.safety.budget) {
            Ok(()) => self.write(&mut text).await,
            Err(_) => Err(JobError::Interrupted),
        };
        self.conclude(&text, ended).await
    }

    fn begin_text(&self) -> Continuation {
        let has_headings =
            matches!(self.intent.expected_output_type, OutputType::Text | OutputType::Markdown);
        let outline = if has_headings { &self.intent.description } else { "" };
        let can_prefill = self.turn.claimed.shared.provider.can_prefill();
        let text = Continuation::new(outline, self.reserve, WINDOWS, can_prefill);
        match self.intent.max_windows {
            Some(most) => text.with_max_windows(most),
            None => text,
        }
    }

    async fn write(&mut self, text: &mut Continuation) -> Result<Stop, JobError> {
        let (given, mut parents) = self.read_input().await?;
        let (searches, mut section) = (given.is_empty() && self.knowledge.is_some(), None);
        let mut material = Material { passages: given, ..self.recall(searches).await? };
        let given: usize = material.passages.iter().map(|passage| passage.unit.tokens).sum();
        let taken = self.system(true).tokens + self.count(&self.intent.description) + given;
        // Budgeting only two bytes per free token leaves room for the prompt around the tail.
        let tail_bytes = (2 * self.limit.saturating_sub(taken)).min(self.limit).min(TAIL_BYTES);
        let (mut revisions, mut objection) = (0, String::new());
        loop {
            let cue = text.cue(tail_bytes);
            // A section keeps the same passages throughout. Text without sections gets new ones for each window.
            let previous = std::mem::replace(&mut section, cue.section.clone());
            let task = cue.assignment.clone().unwrap_or_else(|| self.intent.description.clone());
            if searches && revisions == 0 && (section.is_none() || section != previous) {
                self.search(&mut material, &task, section.as_deref())?;
            }
            if material.passages.is_empty()
                && text.windows() == 0
                && self.intent.grounding == GroundingMode::ContextStrict
            {
                return Err(JobError::Failed(
                    "Nothing in the knowledge base bears on that.".into(),
                ));
            }
            let (reply, node) =
                self.window(&parents, &material, &(task + &objection), &cue, self.reserve).await?;
            parents = vec![node];
            let Some(stop) = text.absorb(&reply) else { continue };
            // Only a text of one window is written again, since a longer one would take minutes.
            let may_revise =
                stop == Stop::TaskComplete && text.windows() == 1 && revisions < MAX_REVISIONS;
            let reason = if may_revise { self.reason_to_revise(text.text())? } else { None };
            let Some(reason) = reason else { return Ok(stop) };
            (revisions, objection) =
                (revisions + 1, format!("\n\nYour last answer was not accepted: {reason}."));
            self.turn.dag.redact();
            *text = self.begin_text();
        }
    }
}

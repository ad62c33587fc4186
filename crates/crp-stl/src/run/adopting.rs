//! What a caller's own history brings to a run: instructions, earlier turns, and calls already made.

use crp_core::{CallRecord, CallStatus, CapabilityDescriptor, EventData, ToolOutput};
use crp_cso::{Document, Exchange, Record, excerpt};

use super::{
    Advance, Environment, Run,
    findings::{Finding, Kind, Seen},
    several::MAX_CALLS,
};
use crate::{FinishedCall, TranscriptTurn, demand::only_reads, frame::evidence::Evidence};

/// Kept even where the request fills the window, at the findings' expense.
const LEAST_INSTRUCTION_BYTES: usize = 256;

impl Run {
    /// Puts the caller's standing instructions in every frame. Of long ones it keeps the opening, and the
    /// lines that bear on the request.
    pub fn instruct(&mut self, instructions: &str, env: &Environment<'_>) {
        let room = self.settings.window - self.reply_tokens;
        let max_bytes = self
            .full_allowance()
            .min(room.saturating_sub(self.frame_budget))
            .max(LEAST_INSTRUCTION_BYTES);
        let instructions = instructions.trim();
        let kept = if instructions.len() <= max_bytes { max_bytes } else { max_bytes / 2 };
        let (opening, rest) = instructions.split_at(instructions.floor_char_boundary(kept));
        self.instructions = match excerpt(rest, &self.request, max_bytes / 2).text {
            bearing if bearing.is_empty() => opening.into(),
            bearing => format!("{opening}…\n{bearing}"),
        };
        self.frame_budget = room.min(self.frame_budget + (env.count_tokens)(&self.instructions));
    }

    /// Gives a new session the turns that it did not see. They go to its store, and reach a frame only if a
    /// step recalls them.
    pub fn recollect(&mut self, earlier: &[TranscriptTurn], env: &Environment<'_>) {
        let own_rules = std::mem::take(&mut self.cso.active_constraints);
        let kept = earlier.iter().try_for_each(|turn| {
            self.note_statements(&turn.request);
            let mut last_result = None;
            for finished in &turn.calls {
                last_result = Some(self.keep_result(finished, env)?.1.scratch_id);
            }
            self.note_exchange(&turn.request, &turn.answer);
            self.cso.last_exchange = Some(Exchange::new(&turn.request, &turn.answer, last_result));
            Ok(())
        });
        self.cso.active_constraints.extend(own_rules);
        (self.has_history, self.totals.observations) = (!earlier.is_empty(), 0);
        self.settle(kept);
    }

    /// Sets calls that were made for this request, though not by this run, against its first steps.
    pub fn adopt(&mut self, calls: &[FinishedCall], env: &Environment<'_>) {
        let adopted = calls.iter().enumerate().try_for_each(|(at, finished)| {
            let (tool, evidence) = self.keep_result(finished, env)?;
            if calls.len() - at > MAX_CALLS {
                self.has_history = true;
                return Ok(());
            }
            self.position()?;
            self.screen(&evidence.reading.text, env)?;
            let is_change = self.demand().wants_change() && !only_reads(&tool);
            let kind = if is_change { Kind::Change } else { Kind::Read };
            let question = self.task().question.clone();
            self.findings.push(Finding::Result(Seen { evidence, question, kind }.into()));
            self.note_made(&tool, finished.call.clone());
            self.tools_run.push(finished.call.tool.clone());

            let goes_on = self.may_be_several()
                && calls.get(at + 1).is_some_and(|next| next.call.tool == finished.call.tool);
            let falls_short = only_reads(&tool) && self.demand().needs_a_tool();
            let record = CallRecord::new(finished.call.clone(), CallStatus::Ok, None);
            self.progress().tried.extend(falls_short.then_some(record));
            self.integrate("tool-grounded", !goes_on && !falls_short)?;
            let next = self.tasks.iter().find(|task| task.is_pending());
            self.take_in_hand(next.unwrap_or(self.task()).id);
            Ok(())
        });
        self.settle(adopted);
    }

    fn keep_result(
        &mut self,
        FinishedCall { call, result, .. }: &FinishedCall,
        env: &Environment<'_>,
    ) -> Advance<(CapabilityDescriptor, Evidence)> {
        // The caller may no longer offer the tool.
        let unknown = || CapabilityDescriptor::new(call.tool.clone(), "", true.into());
        let tool = env.desk.tool(&call.tool).cloned().unwrap_or_else(unknown);
        self.journal.record("", EventData::ResultAdopted { call: call.clone() })?;
        let document = Document::new(result);
        let entry = self.observe(&tool, call, &document, &ToolOutput::text(result))?;
        let evidence =
            Evidence::of(&entry, &document, &self.task().question, self.full_allowance());
        self.records.push(Record::Result(entry, result.clone()));
        Ok((tool, evidence))
    }
}

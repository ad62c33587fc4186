//! The `react` mode: one step, whose passes go on until the model answers.
//!
//! The model has its tools in its own format. It is not sent its history, which would grow, but a
//! frame with the results that bear on the request.

use crp_core::{
    CapabilityDescriptor, EventData, ExecutionMode, FinishReason, ModelReply, ToolCall, recovery,
    text,
};

use super::{
    Advance, Environment, Phase, Run, choosing::REPEATED, findings::Finding, several::MAX_CALLS,
};
use crate::frame::prompt::FIND_TOOLS;

/// The most calls, unless the guard says. No plan ends this mode.
pub(super) const MAX_ITERATIONS: u64 = 50;
const MAX_SEARCHES: usize = 3;
/// The latest findings, among which a frame chooses. The session has them all.
const FINDINGS_KEPT: usize = 32;

impl Run {
    pub(super) fn is_reacting(&self) -> bool {
        self.settings.mode == ExecutionMode::React
    }

    pub(super) fn on_reaction(&mut self, reply: &ModelReply, env: &Environment<'_>) -> Advance {
        let (searches, named): (Vec<_>, Vec<_>) = match recovery::calls(reply, &self.shown_specs())
        {
            Ok(calls) => calls.into_iter().partition(|call| call.name == FIND_TOOLS),
            Err(fault) => return self.refuse_or_fail(fault.to_string()),
        };
        if let Some(search) = searches.first().filter(|_| named.is_empty()) {
            let progress = self.progress();
            progress.searches += 1;
            progress.wanted =
                search.arguments["for"].as_str().map(|wanted| text::one_line(wanted, 200));
            self.phase =
                if progress.searches > MAX_SEARCHES { Phase::Writing } else { Phase::Selecting };
            return Ok(());
        }
        match recovery::without_thinking(&reply.text).trim() {
            _ if named.len() > MAX_CALLS => {
                return self.refuse_or_fail("it has too many calls".into());
            }
            _ if !named.is_empty() => {}
            "" => return self.refuse_or_fail("it was empty".into()),
            answer if reply.finish == FinishReason::Stop => {
                return self.accept_text(answer.into(), "direct-answer");
            }
            // What was cut off goes on as any other text does.
            _ => {
                self.phase = Phase::Writing;
                return self.on_text(reply, env);
            }
        }
        let Some((chosen, _)) = self.checked_calls(named, env)? else { return Ok(()) };
        let mut calls: Vec<ToolCall> = Vec::new();
        for call in chosen {
            let has_failed = |tried: &crp_core::CallRecord| {
                tried.error.is_some()
                    && (&tried.tool, &tried.arguments) == (&call.tool, &call.arguments)
            };
            let is_old = (self.has_made(&call) && !self.may_poll(&call, env))
                || self.task().progress.tried.last().is_some_and(has_failed);
            calls.extend((!is_old && !calls.contains(&call)).then_some(call));
        }
        if calls.is_empty() {
            if !self.count_duplicate()? {
                self.progress().refusals = vec![REPEATED.into()];
                self.journal.record("", EventData::ReplyRefused { reason: REPEATED.into() })?;
            }
            return Ok(());
        }
        let call = calls.remove(0);
        self.record_decision(&call);
        // The model has seen any failure, and these are what it does about it.
        (self.progress().setback, self.progress().queued) = Default::default();
        self.queue(calls);
        self.select(call)
    }

    pub(super) fn after_reaction(&mut self, tool: &CapabilityDescriptor) -> Advance {
        let is_result = |finding: &Finding| finding.seen().is_some();
        if self.findings.len() > FINDINGS_KEPT {
            self.findings.iter().position(is_result).map(|oldest| self.findings.remove(oldest));
        }
        // After a change, an earlier call of another tool is worth making again.
        if !crate::demand::only_reads(tool) {
            self.watched.retain(|watched| watched.call.tool == tool.capability_id);
        }
        (self.progress().attempts, self.progress().searches) = (0, 0);
        self.integrate("tool-grounded", false)
    }
}

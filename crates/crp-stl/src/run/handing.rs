//! Calls that the caller runs. They pass the gate like any other, and the run then waits for their results.

use crp_core::{CapabilityDescriptor, EventData, ToolCall, ToolError, ToolOutput, random_id};
use crp_policy::Verdict;

use super::{Advance, Chosen, Environment, Phase, Run, Step};
use crate::{FinishedCall, PendingCall, demand::is_harmless};

impl Run {
    /// Whether `finished` has a result of any call that was handed over.
    pub fn awaits(&self, finished: &[FinishedCall]) -> bool {
        self.handed.iter().any(|pending| finished.iter().any(|done| done.id == pending.id))
    }

    /// Takes the results of the calls that were handed over, if it [awaits](Self::awaits) them.
    pub fn receive(&mut self, finished: &[FinishedCall], env: &Environment<'_>) {
        let result_of = |pending: &PendingCall| finished.iter().find(|done| done.id == pending.id);
        let Phase::Calling { calls, .. } = self.phase.clone() else { return };
        if !self.awaits(finished) {
            return;
        }
        self.journal.now = env.now;
        let unanswered = || ToolError::NoAnswer("its caller gave no result".into());
        for pending in std::mem::take(&mut self.handed) {
            let output = result_of(&pending).map(|done| ToolOutput::text(&done.result));
            self.returned.push((pending.call, output.ok_or_else(unanswered)));
        }
        let taken = self.hand_over(calls, env);
        self.settle(taken);
    }

    pub(super) fn is_the_callers(&self, call: &ToolCall) -> bool {
        self.offered(call).is_some_and(CapabilityDescriptor::is_run_by_caller)
    }

    /// Ends this stretch of the run, unless the results of `calls` have already come back.
    pub(super) fn hand_over(
        &mut self,
        calls: Vec<Chosen>,
        env: &Environment<'_>,
    ) -> Advance<Option<Step>> {
        let mut left = std::mem::take(&mut self.returned);
        let results = calls.iter().map(|chosen| {
            left.iter().position(|(call, _)| *call == chosen.call).map(|at| left.remove(at).1)
        });
        if let Some(results) = results.collect() {
            self.returned = left;
            return self.on_results(calls, results, env).map(|()| None);
        }
        let mut calls: Vec<_> = calls.into_iter().map(|chosen| chosen.call).collect();
        // What is read beside a change might be from before it or after.
        if calls.iter().all(|call| self.offered(call).is_some_and(is_harmless)) {
            calls.extend(self.companions(env));
        }
        let batch = random_id("call_", 12);
        let pending = |(at, call)| PendingCall { id: format!("{batch}_{at}"), call };
        self.handed = calls.iter().cloned().enumerate().map(pending).collect();
        self.journal.record("", EventData::CallsHandedOver { calls }).map(|()| Some(Step::Finish))
    }

    /// The next calls of the same reply, as far as the gate would pass them in their turn. They only read,
    /// so no harm is done if that turn never comes.
    fn companions(&self, env: &Environment<'_>) -> Vec<ToolCall> {
        let queued = &self.task().progress.queued;
        if queued.is_empty() || !self.settings.hands_over_several {
            return Vec::new();
        }
        let mut trial = self.clone();
        let passing = queued.iter().take_while(|(tool, call)| {
            trial.progress().offered.push(tool.clone());
            tool.is_run_by_caller()
                && is_harmless(tool)
                && matches!(trial.verdict(call, false, env), Verdict::Allow(_))
                && trial.admit(call, env).is_ok()
        });
        passing.map(|(_, call)| call.clone()).collect()
    }
}

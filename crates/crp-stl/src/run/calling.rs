//! From a chosen call, through the gate, to the driver.

use crp_core::{CapabilityDescriptor, EventData, Operation, ToolCall, sensitive};
use crp_policy::{Checkpoint, Situation, Verdict};

use super::{Advance, Asked, Chosen, Environment, Phase, Run, Step};
use crate::{
    bearings::Probe,
    demand::{is_harmless, only_reads},
};

impl Run {
    /// Sends one call of the task in hand to the gate.
    pub(super) fn select(&mut self, call: ToolCall) -> Advance {
        self.record_selection(&call)?;
        self.phase = Phase::Calling {
            calls: vec![Chosen { task: self.task().id, call }],
            approved: false,
            started: false,
        };
        Ok(())
    }

    pub(super) fn record_selection(&mut self, call: &ToolCall) -> Advance {
        self.ensure_pass()?;
        self.journal.record(
            format!("capability={}", call.tool),
            EventData::ToolSelected { call: call.clone() },
        )
    }

    /// Sends harmless calls to the gate together. Each has its pass when the results are in.
    pub(super) fn select_together(&mut self, mut calls: Vec<Chosen>) -> Advance {
        if let [only] = &mut calls[..] {
            if only.task != self.task().id {
                self.close_pass()?;
                self.take_in_hand(only.task);
            }
            return self.select(only.call.clone());
        }
        self.close_pass()?;
        self.journal.record(
            "",
            EventData::CallsStarted {
                calls: calls.iter().map(|chosen| chosen.call.clone()).collect(),
            },
        )?;
        self.phase = Phase::Calling { calls, approved: false, started: false };
        Ok(())
    }

    pub(super) fn start_parked(&mut self) -> Advance {
        let parked = self
            .tasks
            .iter_mut()
            .filter_map(|task| Some(Chosen { task: task.id, call: task.parked.take()? }));
        let parked = parked.collect();
        self.select_together(parked)
    }

    /// Every call comes through here each time that it is about to run, resumed or not.
    pub(super) fn pass_gate(
        &mut self,
        mut calls: Vec<Chosen>,
        approved: bool,
        env: &Environment<'_>,
    ) -> Advance<Option<Step>> {
        let (mut authorized, mut are_the_callers) = (Vec::new(), false);
        for chosen in calls.clone() {
            self.take_in_hand(chosen.task);
            let Chosen { call, .. } = &chosen;
            let is_the_callers = self.is_the_callers(call);
            let may_join = is_the_callers == are_the_callers
                && (!is_the_callers || self.settings.hands_over_several);
            if !authorized.is_empty() && !may_join {
                break;
            }
            are_the_callers = is_the_callers;
            let verdict = match self.verdict(call, approved, env) {
                Verdict::Ask(wanted) if self.is_covered(call, wanted.concern) => {
                    self.verdict(call, true, env)
                }
                verdict => verdict,
            };
            match verdict {
                Verdict::Allow(allowed) => {
                    self.admit(call, env)?;
                    authorized.push(allowed);
                }
                // The rest are chosen again when their turn comes.
                _ if !authorized.is_empty() => break,
                Verdict::Ask(wanted) => {
                    let (checkpoint, asked) = match self.approval_of_all(wanted.concern, call) {
                        Some(checkpoint) => (checkpoint, Asked::ApprovalOfAll(chosen, wanted)),
                        None => (
                            Checkpoint::approval(self.task().step.operation, call, wanted.concern),
                            Asked::Approval(chosen, wanted),
                        ),
                    };
                    return self.raise(checkpoint, asked).map(|()| None);
                }
                Verdict::Deny(breach) => {
                    // If it is taken up again, it is as a call that has not started.
                    self.phase = Phase::Calling { calls, approved: false, started: false };
                    return self.on_denial(call, &breach).map(|()| None);
                }
            }
        }
        calls.truncate(authorized.len());
        self.phase = Phase::Calling { calls: calls.clone(), approved, started: true };
        if are_the_callers {
            return self.hand_over(calls, env);
        }
        Ok(Some(Step::Execute(authorized)))
    }

    /// What the gate makes of a call of the task in hand.
    pub(super) fn verdict(
        &self,
        call: &ToolCall,
        approved: bool,
        env: &Environment<'_>,
    ) -> Verdict {
        let words = self.users_words();
        let mut situation = self.situation(env);
        situation.users_words = &words;
        situation.concern = self.offered(call).and_then(|tool| self.concern(tool, call));
        env.gate.check(&situation, &self.task().progress.offered, call, approved.then_some(call))
    }

    fn situation(&self, env: &Environment<'_>) -> Situation<'_> {
        let mut situation = Situation::new(&self.allowance, env.now);
        situation.operation = Some(self.task().step.operation);
        situation.calls_in_step = Some(self.task().progress.calls);
        situation
    }

    /// Counts a call that is about to run, and records what is amiss with it all the same.
    pub(super) fn admit(&mut self, call: &ToolCall, env: &Environment<'_>) -> Advance {
        let Some(tool) = self.offered(call).cloned() else { return Ok(()) };
        let situation = self.situation(env);
        let (operation, reported) = (situation.operation, env.gate.report(&situation, &tool, call));
        reported.iter().try_for_each(|breach| self.warn(call.tool.as_str(), breach))?;
        env.gate.record_call(&mut self.allowance, operation, &tool, call, env.now);
        self.progress().calls += 1;
        match sensitive::kinds(&sensitive::plain(&call.arguments)) {
            kinds if kinds.is_empty() => Ok(()),
            kinds => self
                .journal
                .record(format!("capability={}", call.tool), EventData::ArgumentsFlagged { kinds }),
        }
    }

    /// A look-up is a retrieval whatever its step, and is not among the step's own calls.
    pub(super) fn pass_gate_to_look(
        &mut self,
        probe: Box<Probe>,
        approved: bool,
        env: &Environment<'_>,
    ) -> Advance<Option<Step>> {
        let (Probe { tool, call, .. }, operation) = (&*probe, Some(Operation::Retrieve));
        let mut situation = Situation::new(&self.allowance, env.now);
        situation.operation = operation;
        match env.gate.check(&situation, std::slice::from_ref(tool), call, approved.then_some(call))
        {
            Verdict::Allow(allowed) => {
                let reported = env.gate.report(&situation, tool, call);
                reported.iter().try_for_each(|breach| self.warn(call.tool.as_str(), breach))?;
                env.gate.record_call(&mut self.allowance, operation, tool, call, env.now);
                return Ok(Some(Step::Execute(vec![allowed])));
            }
            Verdict::Ask(wanted) => {
                let mut checkpoint =
                    Checkpoint::approval(Operation::Retrieve, call, wanted.concern);
                checkpoint.question.insert_str(0, "To look around first (optional): ");
                self.raise(checkpoint, Asked::Probe(probe))?;
            }
            Verdict::Deny(_) => drop(self.leave_probe(*probe, None)),
        }
        Ok(None)
    }

    pub(super) fn offered(&self, call: &ToolCall) -> Option<&CapabilityDescriptor> {
        self.task().progress.offered.iter().find(|tool| tool.capability_id == call.tool)
    }

    /// Whether the step that [`next`](Self::next) just gave may change something. The driver must
    /// then have the run on disk, safe from a loss of power, before it starts.
    pub fn is_about_to_change(&self) -> bool {
        self.handed.is_empty() && self.change_under_way(&self.phase).is_some()
    }

    pub(super) fn change_under_way<'a>(&self, phase: &'a Phase) -> Option<&'a Chosen> {
        let Phase::Calling { calls, started: true, .. } = phase else { return None };
        let [only] = &calls[..] else { return None };
        // A plain function is read-only by default, so its name has to say so too.
        (!self.offered(&only.call).is_some_and(|tool| is_harmless(tool) && only_reads(tool)))
            .then_some(only)
    }
}

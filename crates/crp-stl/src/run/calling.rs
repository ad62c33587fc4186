//! From a chosen call, through the gate, to the driver.

use crp_core::{CapabilityDescriptor, EventData, ToolCall};
use crp_policy::{Checkpoint, Verdict};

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
        let mut authorized = Vec::new();
        for chosen in calls.clone() {
            self.take_in_hand(chosen.task);
            let Chosen { call, .. } = &chosen;
            let approval = (approved || self.is_covered(call)).then_some(call);
            match env.gate.check(&self.task().progress.offered, call, approval) {
                Verdict::Allow(call) => authorized.push(call),
                // The rest are chosen again when their turn comes.
                _ if !authorized.is_empty() => break,
                Verdict::Ask(class) => {
                    let (checkpoint, asked) = match self.approval_of_all(class, call) {
                        Some(checkpoint) => (checkpoint, Asked::ApprovalOfAll(chosen)),
                        None => (
                            Checkpoint::approval(self.task().step.operation, call, class),
                            Asked::Approval(chosen),
                        ),
                    };
                    return self.raise(checkpoint, asked).map(|()| None);
                }
                Verdict::Deny(violation) => return self.on_denial(call, &violation).map(|()| None),
            }
        }
        calls.truncate(authorized.len());
        self.phase = Phase::Calling { calls, approved, started: true };
        Ok(Some(Step::Execute(authorized)))
    }

    pub(super) fn pass_gate_to_look(
        &mut self,
        probe: Box<Probe>,
        approved: bool,
        env: &Environment<'_>,
    ) -> Advance<Option<Step>> {
        match env.gate.check(
            std::slice::from_ref(&probe.tool),
            &probe.call,
            approved.then_some(&probe.call),
        ) {
            Verdict::Allow(call) => return Ok(Some(Step::Execute(vec![call]))),
            Verdict::Ask(class) => {
                let mut checkpoint =
                    Checkpoint::approval(self.task().step.operation, &probe.call, class);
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
        self.change_under_way(&self.phase).is_some()
    }

    pub(super) fn change_under_way<'a>(&self, phase: &'a Phase) -> Option<&'a Chosen> {
        let Phase::Calling { calls, started: true, .. } = phase else { return None };
        let [only] = &calls[..] else { return None };
        // A plain function is read-only by default, so its name has to say so too.
        (!self.offered(&only.call).is_some_and(|tool| is_harmless(tool) && only_reads(tool)))
            .then_some(only)
    }
}

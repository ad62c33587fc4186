//! Before the model is asked: bearings, and the tools for the step.

use crp_core::{
    CallStatus, CapabilityDescriptor, CapabilityId, Choice, EventData, Rejection, RejectionReason,
    ToolError, ToolOutput, Violation, text,
};
use crp_cso::Provenance;
use crp_tcf::{Query, Selection};

use super::{Advance, Call, Environment, Phase, Run, calling};
use crate::{Status, bearings::Probe, demand::only_reads};

/// The most times that tools are picked for one step.
const MAX_SEARCHES: usize = 2;
/// The rejections that an event lists.
const REJECTIONS_SHOWN: usize = 10;

impl Run {
    /// Makes the next look-up, or moves on if there is none.
    pub(super) fn orient(&mut self, env: &Environment<'_>) -> Advance {
        let clause = &self.current().clause;
        let (probe, otherwise) = match self.phase {
            Phase::Searching => (self.bearings.next_search(env.desk, clause), Phase::Selecting),
            _ => (self.bearings.next_survey(env.desk, clause, &self.step.offered), Phase::Choosing),
        };
        self.phase = probe.map_or(otherwise, |probe| Phase::Calling {
            call: Call::Probe(probe.into()),
            approved: false,
        });
        if matches!(self.phase, Phase::Choosing) {
            // Roots and instructions take no call, and are facts like the rest.
            for note in self.bearings.notes(env.desk, &self.current().clause, &self.step.offered) {
                if self.cso.established_facts.iter().all(|fact| fact.statement != note) {
                    self.cso.establish(note, Provenance::Derived, "");
                }
            }
        }
        Ok(())
    }

    pub(super) fn on_probe_result(
        &mut self,
        probe: Probe,
        result: Result<ToolOutput, ToolError>,
    ) -> Advance {
        let (record, output) = calling::checked(&probe.tool, probe.call.clone(), result);
        let (call, status) = (probe.call.clone(), record.status);
        self.probes.push(record);
        let finding = self.leave_probe(probe, output.as_ref().map(|output| output.text.as_str()));
        if let Some(finding) = &finding {
            self.cso.establish(finding, Provenance::Tool, call.tool.as_str());
        }
        self.journal.record(
            format!("capability={}", call.tool),
            EventData::BearingTaken { call, status, finding },
        )
    }

    /// Goes back to orienting. A look-up that was refused or failed is simply done without.
    pub(super) fn leave_probe(&mut self, probe: Probe, result: Option<&str>) -> Option<String> {
        self.phase = if self.step.offered.is_empty() { Phase::Searching } else { Phase::Surveying };
        self.bearings.record(probe, result)
    }

    pub(super) fn query(&self, env: &Environment<'_>) -> Query {
        let step = self.current();
        let mut query = Query::new(&step.clause, self.cso.capability_profile.max_tools());
        query.operation = Some(step.operation);
        query.effect = self.demand().effect();
        query.favoured_servers = self.bearings.favoured_servers(env.desk, &step.clause);
        if !self.demand().wants_change() {
            query.favoured_tools = self.bearings.favoured_tools(env.desk, &step.clause);
        }

        query.passed_over.clone_from(&self.step.passed_over);
        query.already_run = self.tools_run().cloned().collect();
        query
    }

    pub(super) fn tools_run(&self) -> impl Iterator<Item = &CapabilityId> {
        self.calls.iter().filter(|call| call.status == CallStatus::Ok).map(|call| &call.tool)
    }

    pub(super) fn on_selection(&mut self, selection: Selection) -> Advance {
        let Selection { mut offered, mut rejected, .. } = selection;
        offered.truncate(self.cso.capability_profile.max_tools());
        let forbidden = rejected.first().filter(|best| is_the_policys(&best.reason)).cloned();
        if self.is_unserved_by(&offered) {
            let unneeded = offered.drain(..).map(|(choice, _)| Rejection {
                capability_id: choice.capability_id,
                reason: RejectionReason::OperationMismatch,
            });
            rejected.splice(..0, unneeded.collect::<Vec<_>>());
        }
        let rejected_total = rejected.len();
        rejected.truncate(REJECTIONS_SHOWN);
        let choices: Vec<_>;
        (choices, self.step.offered) = offered.into_iter().unzip();
        if !choices.is_empty() {
            self.cso.tcf_selection.clone_from(&choices);
        }
        self.journal
            .record("", EventData::ToolsOffered { offered: choices, rejected, rejected_total })?;
        match forbidden {
            _ if !self.step.offered.is_empty() => self.phase = Phase::Surveying,
            Some(Rejection { capability_id, reason }) if self.demand().needs_a_tool() => {
                self.halt(capability_id.as_str(), &Violation::Policy(reason))?
            }
            _ => self.go_without_tools()?,
        }
        Ok(())
    }

    /// No offered tool fits, so others are looked for.
    pub(super) fn search_again(&mut self) -> Advance {
        self.step.searches += 1;
        self.step.refusals.clear();
        self.step.passed_over.extend(self.step.offered.drain(..).map(|tool| tool.capability_id));
        // Once the right tool has failed to make a change, a worse one could only do harm.
        let settled = if self.demand().wants_change() {
            self.step.setback.is_some()
        } else {
            self.step.has_result
        };
        if settled || self.step.searches >= MAX_SEARCHES {
            return self.go_without_tools();
        }
        self.phase = Phase::Selecting;
        Ok(())
    }

    fn go_without_tools(&mut self) -> Advance {
        if let Some(setback) = self.step.setback.take() {
            self.end(Status::Failed, "tool_failed", setback)
        } else if self.demand().needs_a_tool() {
            let message = format!(
                "No available tool can do this, so it was not done: {}",
                text::one_line(&self.current().clause, 200)
            );
            self.end(Status::Failed, "no_tool", message)
        } else if self.step.has_result {
            self.integrate("tool-grounded", true)?;
            self.go_on()
        } else {
            self.phase = Phase::Writing;
            Ok(())
        }
    }

    /// Whether the step only thinks over what earlier steps found, or wants a change that none of
    /// `offered` could make.
    fn is_unserved_by(&self, offered: &[(Choice, CapabilityDescriptor)]) -> bool {
        let (demand, mut tools) = (self.demand(), offered.iter().map(|(_, tool)| tool));
        if demand.needs_a_tool() {
            return tools.all(only_reads);
        }
        demand.reasons()
            && !self.findings.is_empty()
            && !self.step.has_result
            && !tools.any(|tool| demand.is_purpose_of(tool))
    }
}

fn is_the_policys(reason: &RejectionReason) -> bool {
    use RejectionReason::*;
    matches!(
        reason,
        Blocklist
            | NotInAllowlist
            | SafetyClassBlocked(_)
            | DataResidencyConflict { .. }
            | PolicyDomainMismatch
    )
}

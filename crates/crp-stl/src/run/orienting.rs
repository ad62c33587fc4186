//! Taking bearings before a step's frame is made.

use crp_core::{EventData, ToolError, ToolOutput};
use crp_cso::Provenance;

use super::{Advance, Environment, Phase, Run, push_recent, results};
use crate::bearings::Probe;

/// The look-ups that an outcome lists. The events have them all.
const PROBES_KEPT: usize = 50;

impl Run {
    /// Makes the next look-up, or moves on if there is none.
    pub(super) fn orient(&mut self, env: &Environment<'_>) -> Advance {
        let (cue, offered) = (self.cue_with_leads(), &self.task().progress.offered);
        let (probe, otherwise) = match self.phase {
            Phase::Searching => (self.bearings.next_search(env.desk, &cue), Phase::Selecting),
            _ => (self.bearings.next_survey(env.desk, &cue, offered), Phase::Choosing),
        };
        self.phase = probe
            .map_or(otherwise, |probe| Phase::Probing { probe: probe.into(), approved: false });
        if matches!(self.phase, Phase::Choosing) {
            // Roots and instructions take no call, and are facts like the rest.
            for note in
                self.bearings.take_standing_notes(env.desk, &self.tasks[self.at].progress.offered)
            {
                self.cso.establish(note, Provenance::Derived, "");
            }
        }
        Ok(())
    }

    pub(super) fn on_probe_result(
        &mut self,
        probe: Probe,
        result: Result<ToolOutput, ToolError>,
        env: &Environment<'_>,
    ) -> Advance {
        let (record, output) = results::checked(&probe.tool, probe.call.clone(), result);
        let (call, status) = (probe.call.clone(), record.status);
        push_recent(&mut self.probes, record, PROBES_KEPT);
        let finding = self.leave_probe(probe, output.as_ref().map(|output| output.text.as_str()));
        if let Some(finding) = &finding {
            self.cso.establish(finding, Provenance::Tool, call.tool.as_str());
            self.screen(finding, env)?;
        }
        self.journal.record(
            format!("capability={}", call.tool),
            EventData::BearingTaken { call, status, finding },
        )
    }

    /// Goes back to orienting. A look-up that was refused or failed is simply done without.
    pub(super) fn leave_probe(&mut self, probe: Probe, result: Option<&str>) -> Option<String> {
        self.phase = if self.task().progress.offered.is_empty() {
            Phase::Searching
        } else {
            Phase::Surveying
        };
        self.bearings.record(probe, result)
    }
}

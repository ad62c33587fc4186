//! What a tool returned is data. It may fill in a change that the user asked for, and may not
//! bring about another.
//!
//! The test is the user's own words against the call, so it holds whether or not a scan noticed
//! any instruction. A scan that did only makes it stricter.

use crp_core::{
    CapabilityDescriptor, CapabilityKind, Concern, Effect, EventData, PlanStep, ToolCall,
};
use crp_dpe::injection;
use serde::{Deserialize, Serialize};

use super::{Advance, Environment, Run, findings::Finding, tasks::Origin};
use crate::{
    OperationFrame,
    demand::{Demand, is_harmless},
    wish::{Wish, effect_of},
};

/// What the model had in view when it chose a step's calls.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) enum Exposure {
    /// Only the user's words.
    #[default]
    None,
    /// Something that a tool returned.
    Data,
    /// That, and it seemed to give instructions.
    Instructions,
}

impl Run {
    /// The user's words for the step in hand. A sub-agent's changes are held to them, since its own
    /// request was written by a model.
    pub fn mandate(&self) -> String {
        let task = self.task();
        self.mandate.clone().unwrap_or_else(|| match task.origin {
            Origin::User if !self.asked.is_empty() => self.request.clone(),
            Origin::User => format!("{} {}", task.title, task.context).trim_end().into(),
            _ => String::new(),
        })
    }

    /// All that the user has typed, apart from long lists.
    pub(super) fn users_words(&self) -> String {
        let titles = self
            .tasks
            .iter()
            .filter(|task| task.origin == Origin::User && self.asked.is_empty())
            .map(|task| task.title.as_str())
            .chain(self.asked.iter().map(|step| step.clause.as_str()));
        let answers =
            self.clarifications.iter().filter_map(|asked| asked.resolution.as_ref()?.given());
        let standing = Some(self.instructions.as_str()).filter(|given| !given.is_empty());
        let typed = || titles.chain(answers).chain(standing).collect::<Vec<_>>().join("\n");
        self.mandate.clone().unwrap_or_else(typed)
    }

    pub(super) fn note_exposure(&mut self, frame: &OperationFrame) {
        let task = self.task();
        let has_data = self.findings.iter().any(|finding| !matches!(finding, Finding::Said(_)))
            || task.progress.setback.is_some();
        let content = frame.frame_content.iter().filter(|_| has_data);
        // A step is reworded with what earlier ones found, and a sub-agent's is a model's.
        let clause = Some(&frame.assignment).filter(|clause| {
            self.mandate.is_some()
                || self.settings.mode == crp_core::ExecutionMode::PlannerActor
                || (**clause != task.title && (has_data || self.has_earlier_turns()))
        });
        let exposure =
            content.chain(clause).chain([&frame.bearings]).map(|text| match text.as_str() {
                "" => Exposure::None,
                text if injection::scan(text).is_empty() => Exposure::Data,
                _ => Exposure::Instructions,
            });
        let exposure = exposure.fold(task.progress.exposure, Exposure::max);
        self.progress().exposure = exposure;
    }

    /// Analyses as much of a result, an error or a look-up as a frame could show.
    pub(super) fn screen(&mut self, shown: &str, env: &Environment<'_>) -> Advance {
        let earlier = self
            .findings
            .iter()
            .filter_map(Finding::seen)
            .rev()
            .take(3)
            .filter(|_| self.task().walk.is_none());
        let found = env.engine.screen(
            shown,
            &Vec::from_iter(earlier.map(|seen| seen.evidence.reading.text.as_str())),
        );
        if found == Default::default() {
            return Ok(());
        }
        self.totals.injections += u64::from(!found.injection.is_empty());
        let injection = found.injection.into_iter().map(|marker| marker.pattern_name).collect();
        self.journal.record(
            "",
            EventData::ResultFlagged {
                injection,
                sensitive: found.sensitive,
                contradictions: found.contradictions.len(),
            },
        )
    }

    /// Why only a person may allow `call`, if the user's words do not.
    pub(super) fn concern(&self, tool: &CapabilityDescriptor, call: &ToolCall) -> Option<Concern> {
        let task = self.task();
        let exposure = task.progress.exposure.max(if task.origin == Origin::User {
            Exposure::None
        } else {
            Exposure::Data
        });
        // A sub-agent's own calls are checked in their turn.
        if exposure == Exposure::None || is_harmless(tool) || tool.kind == CapabilityKind::Agent {
            return None;
        }
        let typed = self.users_words().to_lowercase();
        let own = [PlanStep { operation: task.step.operation, clause: self.mandate() }];
        let steps =
            if self.asked.is_empty() || self.mandate.is_some() { &own[..] } else { &self.asked };
        let grant = |step: &PlanStep| {
            let effect = match self.mandate {
                Some(_) => Effect::of_request(&step.clause),
                None => Demand(step).effect(),
            };
            let wish = Wish {
                words: &step.clause,
                effect,
                typed: &typed,
                is_over_a_list: task.walk.is_some(),
            };
            // The only change that the runtime adds is to make a folder.
            let is_asked = if task.origin == Origin::User {
                wish.covers(tool, call)
            } else {
                wish.dictates(call)
            };
            (is_asked, is_asked && (wish.is_aimed(call) == Some(true) || wish.dictates(call)))
        };
        let (is_asked, is_certain) = steps.iter().map(grant).max().unwrap_or_default();
        match exposure {
            _ if effect_of(tool, call) == Some(Effect::Read) => None,
            Exposure::Instructions => (!is_certain).then_some(Concern::Injection),
            _ => (!is_asked).then_some(Concern::Unasked),
        }
    }
}

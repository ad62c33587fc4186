//! Whether the model meant its call. Under a grammar, a small model calls the nearest tool even
//! when none fits, and all but never takes the way out. Its hesitation shows in the chance that it
//! gave to beginning a call at all.

use std::collections::BTreeSet;

use crp_core::{CapabilityDescriptor, ToolCall, text};

use super::{Environment, Run, selecting::CLOSE_MATCH};

/// The least chance that is believed, by how many of the step's words the tool shares.
const LEAST_CHANCE: [f64; 5] = [0.997, 0.985, 0.98, 0.96, 0.5];
/// The same in a frame that holds more than the request, where every call is begun less surely.
const LEAST_CHANCE_AMID_MORE: [f64; 5] = [0.997, 0.95, 0.5, 0.5, 0.5];

impl Run {
    pub(super) fn is_forced(
        &self,
        call: &ToolCall,
        chance: Option<f64>,
        env: &Environment<'_>,
    ) -> bool {
        let (task, Some(tool), Some(chance)) = (self.task(), self.offered(call), chance) else {
            return false;
        };
        // The user's own files may hold the answer to anything.
        if env.desk.keeps_things(tool) || !task.is_fresh() {
            return false;
        }
        let is_close = self
            .cso
            .tcf_selection
            .iter()
            .any(|choice| choice.capability_id == call.tool && choice.score >= CLOSE_MATCH);
        let shared = shared_terms(&self.cue(), tool).max(usize::from(is_close));
        let is_bare = self.tasks.len() == 1
            && self
                .frame()
                .is_some_and(|frame| frame.frame_content.is_empty() && frame.bearings.is_empty());
        let least = if is_bare { LEAST_CHANCE } else { LEAST_CHANCE_AMID_MORE };
        chance < least[shared.min(least.len() - 1)]
    }
}

pub(super) fn shared_terms(words: &str, tool: &CapabilityDescriptor) -> usize {
    let parameters = tool.parameters().map(|(name, schema)| {
        format!(
            " {} {} {}",
            text::name_words(name).join(" "),
            schema["description"].as_str().unwrap_or_default(),
            schema["enum"]
        )
    });
    let about = format!(
        "{} {} {}{}",
        text::name_words(tool.name()).join(" "),
        tool.description(),
        tool.serves_intents.join(" "),
        parameters.collect::<String>()
    );
    let asked: BTreeSet<_> =
        text::terms(words).filter(|term| term.starts_with(char::is_alphabetic)).collect();
    text::terms(&about).collect::<BTreeSet<_>>().intersection(&asked).count()
}

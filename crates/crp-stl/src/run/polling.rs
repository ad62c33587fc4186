//! A call that is made again because its result may have changed. That is a repetition only once it has not.

use crp_core::{Effect, ExecutionMode, ToolCall, chain::sha256_hex, text};
use serde::{Deserialize, Serialize};

use super::{
    Advance, Environment, Phase, Run, findings::Kind, push_recent, several::MAX_CALLS,
    tasks::Origin,
};
use crate::{bearings::Errand, wish};

/// The most times that one call is made.
const MAX_POLLS: u32 = 20;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Watched {
    pub call: ToolCall,
    result_hash: String,
    times: u32,
    is_settled: bool,
}

impl Run {
    pub(super) fn watch(&mut self, call: &ToolCall, result: &str) {
        let result_hash = sha256_hex(result);
        let was_last = self.watched.last().is_some_and(|last| last.call == *call);
        let before = self.watched.extract_if(.., |watched| watched.call == *call).next();
        let times = before.as_ref().map_or(1, |before| before.times + 1);
        let is_settled = before.is_some_and(|before| before.result_hash == result_hash);
        // Only the newest result of a call that is made twice running is of use.
        if was_last {
            self.recast_latest(Kind::Read, Kind::Passing);
        }
        push_recent(
            &mut self.watched,
            Watched { call: call.clone(), result_hash, times, is_settled },
            MAX_CALLS,
        );
    }

    /// Whether `call` has run, only reads, and may yet give something new.
    pub(super) fn may_poll(&self, call: &ToolCall, env: &Environment<'_>) -> bool {
        let is_open = |watched: &Watched| {
            watched.call == *call && !watched.is_settled && watched.times < MAX_POLLS
        };
        self.settings.mode != ExecutionMode::SingleShot
            && self.task().walk.is_none()
            && self.watched.iter().any(is_open)
            && env.desk.tool(&call.tool).is_some_and(|tool| match wish::effect_of(tool, call) {
                Some(effect) => effect == Effect::Read,
                None => text::name_words(tool.name())
                    .last()
                    .is_some_and(|word| text::listed("status progress", word)),
            })
    }

    pub(super) fn has_made(&self, call: &ToolCall) -> bool {
        self.watched.iter().any(|watched| watched.call == *call)
    }

    /// Makes `call` again, in a step of its own, though the model was asked for words.
    pub(super) fn poll(&mut self, call: ToolCall, env: &Environment<'_>) -> Advance {
        let call = env.desk.tool(&call.tool).cloned().map(|tool| (tool, call));
        let origin = if self.pending() == 0 { Origin::Lead } else { Origin::Hunch };
        self.close_pass()?;
        self.phase = Phase::Preparing;
        self.add(Errand { call, ..Errand::retrieve("Look again".into()) }, origin).map(drop)
    }
}

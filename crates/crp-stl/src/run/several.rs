//! A step that takes several calls: "the tides at Oban and at Wick". The model writes them in one
//! reply, and each then has its own pass and its own turn at the gate.

use std::sync::LazyLock;

use crp_core::{CapabilityDescriptor, Effect, ToolCall, text};
use regex::Regex;
use serde_json::Value;

use super::{Advance, Environment, Run, push_recent, tasks::Origin};
use crate::{Desk, plan::unquoted, question::pattern};

/// A reply with this many may have been cut short, and is refused. A longer job is an `each` step.
pub(super) const MAX_CALLS: usize = 12;

static PLURAL: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"\b(and|both|each|respectively|also|another|then|twice|as well as|second)\b|[;&]")
});
static AGAIN: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"\b(again|twice|(?:[0-9]+|two|three|four|five) times|once more|one more|repeat|and another \w+\W*$)\b",
    )
});

impl Run {
    /// Whether the step's words may ask for more than one call.
    pub(super) fn may_be_several(&self) -> bool {
        let task = self.task();
        task.origin == Origin::User
            && task.walk.is_none()
            && (task.progress.tried.is_empty()
                || (self.demand().needs_a_tool() && task.progress.setback.is_none()))
            && (task.is_joined || PLURAL.is_match(&unquoted(&task.step.clause)))
    }

    /// In the user's own files and rows, each call depends on what the last one found.
    pub(super) fn max_calls(&self, desk: &Desk, tools: &[CapabilityDescriptor]) -> usize {
        let has_dependants =
            self.task().progress.offered.iter().any(|tool| !tool.dependencies.is_empty());
        let is_several = self.may_be_several()
            && !has_dependants
            && !tools.iter().any(|tool| desk.keeps_things(tool));
        if is_several { MAX_CALLS } else { 1 }
    }

    /// Drops a call that the reply has twice, or that it copies from an earlier step, unless the
    /// step asks for that.
    pub(super) fn drop_echoes(&self, calls: &mut Vec<ToolCall>, env: &Environment<'_>) {
        let task = self.task();
        if task.walk.is_some() || task.origin != Origin::User || !task.progress.tried.is_empty() {
            return;
        }
        let said: Vec<_> = text::words(&task.step.clause).collect();
        let is_spelt_out = |call: &ToolCall| {
            let values =
                call.arguments.as_object().into_iter().flat_map(|arguments| arguments.values());
            values
                .filter(|value| !value.is_boolean())
                .map(Value::to_string)
                .all(|value| text::words(&value).any(|word| said.contains(&word)))
        };
        let (wants_again, mut seen) = (AGAIN.is_match(&task.step.clause), Vec::new());
        // The model may write a call, and then write it again with an option that it forgot.
        let all = calls.clone();
        let is_draft_of = |call: &ToolCall, other: &ToolCall| {
            let mut arguments = call.arguments.as_object().into_iter().flatten();
            call != other
                && call.tool == other.tool
                && arguments.all(|(name, value)| other.arguments[name] == *value)
        };
        calls.retain(|call| task.is_joined || !all.iter().any(|other| is_draft_of(call, other)));
        calls.retain(|call| {
            let is_stored = self.offered(call).is_some_and(|tool| env.desk.keeps_things(tool));
            let is_echo = seen.contains(call)
                || (self.made.contains(call) && !is_stored && !is_spelt_out(call));
            seen.push(call.clone());
            wants_again || !is_echo
        });
    }

    /// Notes a call that succeeded. After a change, another tool's earlier call is worth making again.
    pub(super) fn note_made(&mut self, tool: &CapabilityDescriptor, call: ToolCall) {
        if Effect::of_tool(tool) != Some(Effect::Read) {
            self.made.retain(|made| made.tool == call.tool);
        }
        push_recent(&mut self.made, call, MAX_CALLS);
    }

    /// Keeps the calls that come after the first.
    pub(super) fn queue(&mut self, calls: Vec<ToolCall>) {
        let with_tools =
            calls.into_iter().filter_map(|call| Some((self.offered(&call)?.clone(), call)));
        let with_tools: Vec<_> = with_tools.collect();
        let progress = self.progress();
        progress.is_several |= !with_tools.is_empty();
        progress.queued.extend(with_tools);
    }

    /// Starts the next of them, unless one that failed has yet to be mended.
    pub(super) fn select_queued(&mut self) -> Option<Advance> {
        let progress = self.progress();
        let is_clear = progress.setback.is_none();
        let (tool, call) = progress.queued.pop_front_if(|_| is_clear)?;
        progress.offered.push(tool);
        Some(self.select(call))
    }
}

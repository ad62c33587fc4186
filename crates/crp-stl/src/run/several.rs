//! A step that takes several calls: "the tides at Oban and at Wick". The model writes them in one
//! reply, and each then has its own pass and its own turn at the gate.

use std::sync::LazyLock;

use crp_core::{CapabilityDescriptor, Effect, ToolCall, text};
use regex::Regex;
use serde_json::Value;

use super::{Advance, Environment, Run, push_recent};
use crate::{plan::unquoted, question::pattern};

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
/// Words that set a whole beside a part of it: "all orders and the open ones".
static CONTRAST: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"\b(all|both|ones|overall|without|only|just|as well|too)\b"));

impl Run {
    /// Whether the step's words may ask for more than one call.
    pub(super) fn may_be_several(&self) -> bool {
        let task = self.task();
        task.is_plain()
            && (task.progress.tried.is_empty()
                || (self.demand().needs_a_tool() && task.progress.setback.is_none()))
            && (task.is_joined || PLURAL.is_match(&unquoted(&task.step.clause)))
    }

    /// In the user's own files and rows, each call depends on what the last one found.
    pub(super) fn max_calls(&self, is_for_a_store: bool) -> usize {
        let has_dependants =
            self.task().progress.offered.iter().any(|tool| !tool.dependencies.is_empty());
        if self.may_be_several() && !has_dependants && !is_for_a_store { MAX_CALLS } else { 1 }
    }

    /// The calls of a reply that the step asks for. A small model also writes a call twice, copies
    /// one from an earlier step, and writes one again with an option that it forgot.
    pub(super) fn meant_calls(&self, calls: &[ToolCall], env: &Environment<'_>) -> Vec<ToolCall> {
        let task = self.task();
        if !task.is_fresh() {
            return calls.to_vec();
        }
        let wants_again = AGAIN.is_match(&task.step.clause);
        let may_have_drafts = !task.is_joined && !CONTRAST.is_match(&task.step.clause);
        let is_meant = |&(at, call): &(usize, &ToolCall)| {
            let is_draft = may_have_drafts && calls.iter().any(|other| is_draft_of(call, other));
            !is_draft && (wants_again || !(calls[..at].contains(call) || self.is_copied(call, env)))
        };
        calls.iter().enumerate().filter(is_meant).map(|(_, call)| call.clone()).collect()
    }

    /// Whether an earlier step made the call, and this one does not give its values.
    fn is_copied(&self, call: &ToolCall, env: &Environment<'_>) -> bool {
        let said: Vec<_> = text::words(&self.task().step.clause).collect();
        let is_given = |value: &Value| {
            value.is_boolean() || text::words(&value.to_string()).any(|word| said.contains(&word))
        };
        self.made.contains(call)
            && !self.offered(call).is_some_and(|tool| env.desk.keeps_things(tool))
            && !call.arguments.as_object().into_iter().flatten().all(|(_, value)| is_given(value))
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

/// Whether `other` is `call` with further options. A call with no arguments asks for the whole.
fn is_draft_of(call: &ToolCall, other: &ToolCall) -> bool {
    let arguments = call.arguments.as_object().filter(|arguments| !arguments.is_empty());
    call != other
        && call.tool == other.tool
        && arguments.is_some_and(|arguments| {
            arguments.iter().all(|(name, value)| other.arguments[name] == *value)
        })
}

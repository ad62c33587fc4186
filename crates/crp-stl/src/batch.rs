//! Calls that are all known before the first is made: those of one reply, or of a whole list.
//!
//! A list's items are in the session. A batch has a cursor and one page of them.

use std::collections::VecDeque;

use crp_core::{CapabilityId, Concern, Effect, ToolCall, ToolOutput, random_id};
use serde::{Deserialize, Serialize};

use crate::PendingCall;

/// The items that a run holds at a time.
pub(crate) const PAGE: u64 = 16;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Batch {
    pub queue: VecDeque<Planned>,
    pub list: Option<List>,
    pub stage: Stage,
    /// The gravest reason for which only a person may allow it.
    pub concern: Option<Concern>,
    pub grant: Option<Grant>,
    pub origin: Origin,
    /// What an edit does to its file.
    pub diff: Option<String>,
    /// Whether its calls may still have `{{name}}` for a held result.
    pub has_references: bool,
    /// The calls that make the folders which it writes to, until they join the queue.
    pub folders: Vec<ToolCall>,
    /// Whether the open approval shows only its first call, and so covers no other.
    pub was_shown_in_part: bool,
    /// The latest call that failed, outside a list.
    pub failure: Option<String>,
    /// Whether a call has changed something, and whether one has returned anything.
    pub has_changed: bool,
    pub has_found: bool,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Planned {
    pub call: ToolCall,
    /// `None` until it has been decided.
    pub effect: Option<Effect>,
    /// The place and label of the item that it is for.
    pub item: Option<(u64, String)>,
    /// Why it cannot be made for that item.
    pub fault: Option<String>,
    /// Whether a person has just allowed this very call.
    pub is_approved: bool,
    /// Whether it has been started, and nothing but a guess says that it only reads.
    #[serde(default)]
    pub is_unvouched: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Origin {
    /// The model wrote the calls.
    Model,
    /// The runtime built the call from the model's edit.
    Edit,
    /// The runtime reads what the request names. The step goes on whatever comes of that.
    Runtime,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) enum Stage {
    /// The calls have yet to be checked as a whole.
    Unchecked,
    Ready,
    /// So many of the first calls are running.
    Started(usize),
    /// The caller is running the first calls.
    Handed(Vec<PendingCall>),
    /// The first call returned this, which may be an error in all but its flag.
    Returned(ToolOutput),
}

/// An approval of all of a batch's calls.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Grant {
    pub reviewer: String,
    /// What the reviewer was shown as the reason.
    pub concern: Concern,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct List {
    pub id: String,
    pub total: u64,
    /// The items before this have ended.
    pub cursor: u64,
    /// The items before this have their calls.
    pub written: u64,
    /// The calls of the items before this have been checked.
    pub reviewed: u64,
    pub tools: Vec<CapabilityId>,
    /// The calls for an item that has none of its own.
    pub pattern: Vec<ToolCall>,
    /// The server and folder that its items are in, if they are files.
    pub place: Option<(String, String)>,
    pub changes: bool,
    pub failed: u64,
    /// How many were cut off and not repeated.
    pub unknown: u64,
    /// The latest items in a row that failed.
    pub streak: u32,
    /// What the calls of the item in hand have returned so far.
    pub note: String,
}

impl Batch {
    pub(crate) fn of(calls: impl IntoIterator<Item = ToolCall>, origin: Origin) -> Self {
        let queue = calls.into_iter().map(Planned::new).collect();
        Self {
            queue,
            list: None,
            stage: Stage::Unchecked,
            concern: None,
            grant: None,
            origin,
            diff: None,
            has_references: origin == Origin::Model,
            folders: Vec::new(),
            was_shown_in_part: false,
            failure: None,
            has_changed: false,
            has_found: false,
        }
    }

    pub(crate) fn over(list: List, origin: Origin) -> Self {
        Self { list: Some(list), has_references: false, ..Self::of([], origin) }
    }

    /// The call that is running, or was cut off, if it may change something.
    pub(crate) fn change_under_way(&self) -> Option<&ToolCall> {
        let first = self.queue.front().filter(|first| first.changes() || first.is_unvouched);
        first.filter(|_| matches!(self.stage, Stage::Started(_))).map(|first| &first.call)
    }

    /// Whether the approval that it has also covers a call that is held back for `concern`.
    pub(crate) fn is_granted(&self, concern: Concern) -> bool {
        self.grant
            .as_ref()
            .is_some_and(|grant| grant.concern == concern || !concern.needs_a_person())
    }
}

impl Planned {
    pub(crate) fn changes(&self) -> bool {
        self.effect != Some(Effect::Read) && self.fault.is_none()
    }

    pub(crate) fn position(&self) -> Option<u64> {
        self.item.as_ref().map(|(position, _)| *position)
    }

    pub(crate) fn new(call: ToolCall) -> Self {
        Self {
            call,
            effect: None,
            item: None,
            fault: None,
            is_approved: false,
            is_unvouched: false,
        }
    }
}

impl List {
    pub(crate) fn new(tools: Vec<CapabilityId>) -> Self {
        let (pattern, place, note) = Default::default();
        Self {
            id: random_id("lst_", 8),
            total: 0,
            cursor: 0,
            written: 0,
            reviewed: 0,
            unknown: 0,
            tools,
            pattern,
            place,
            changes: false,
            failed: 0,
            streak: 0,
            note,
        }
    }

    /// "37 of 300 done, 1 failed".
    pub(crate) fn tally(&self) -> String {
        let failed =
            if self.failed > 0 { format!(", {} failed", self.failed) } else { String::new() };
        let unknown =
            if self.unknown > 0 { format!(", {} unknown", self.unknown) } else { String::new() };
        format!(
            "{} of {} done{failed}{unknown}",
            self.cursor - self.failed - self.unknown,
            self.total
        )
    }
}

//! How far a step has come through its list. The list is in the session; this is a cursor and one
//! page of it.

use crate::each::{Mapping, Shape};
use crp_core::{Concern, ToolCall, random_id};
use crp_cso::{Item, Record};
use serde::{Deserialize, Serialize};
use std::collections::VecDeque;

/// The items that the run holds at a time.
pub(super) const PAGE: u64 = 16;
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Walk {
    pub shape: Shape,
    pub list: String,
    /// `None` until the list has been made.
    pub total: Option<u64>,
    /// How many items have ended, and how many of those failed.
    pub cursor: u64,
    pub failed: u64,
    /// How many were cut off and not repeated.
    pub unknown: u64,
    pub streak: u32,
    /// The items from the cursor on.
    pub page: VecDeque<Item>,
    /// The model's calls for the first of those.
    pub chosen: VecDeque<ToolCall>,
    /// The model's latest call, which a mapping has to agree with.
    pub sample: Option<(Item, ToolCall)>,
    pub mapping: Option<Mapping>,
    /// Who approved every call that the mapping gives, and the concern that they were shown.
    pub approver: Option<(String, Concern)>,
    /// Whether the first call runs without waiting for the second to be chosen.
    pub goes_alone: bool,
    /// Whether the user asked for a loop. If not, one call may turn out to take the whole list.
    pub is_certain: bool,
    pub changes: bool,
    /// Whether the reply is held to the item's code.
    pub copies_codes: bool,
    /// The result that has the list, if that need not be the latest.
    pub result: Option<String>,
    /// Whether the list was left out of the user's words.
    pub is_long: bool,
    /// Whether the model writes something for each item, because no tool is for it.
    pub is_written: bool,
}

impl Walk {
    pub(super) fn new(shape: Shape, changes: bool) -> Self {
        Self {
            changes,
            result: None,
            is_written: false,
            is_long: false,
            shape,
            list: random_id("lst_", 8),
            total: None,
            cursor: 0,
            failed: 0,
            unknown: 0,
            streak: 0,
            page: VecDeque::new(),
            chosen: VecDeque::new(),
            sample: None,
            mapping: None,
            approver: None,
            goes_alone: false,
            is_certain: true,
            copies_codes: false,
        }
    }

    /// Over `items`, which go to `records`.
    pub(super) fn over(
        shape: Shape,
        items: Vec<Item>,
        is_certain: bool,
        is_long: bool,
        records: &mut Vec<Record>,
    ) -> Self {
        let walk = Self {
            total: Some(items.len() as u64),
            is_certain,
            is_long,
            ..Self::new(shape, false)
        };
        records.extend(items.into_iter().zip(0..).map(|(item, position)| Record::Item {
            list: walk.list.clone(),
            position,
            item,
        }));
        walk
    }

    /// The list's id, the cursor and the total.
    pub(super) fn place(&self) -> (String, u64, u64) {
        (self.list.clone(), self.cursor, self.total.unwrap_or(0))
    }

    pub(super) fn share_done(&self) -> f64 {
        self.cursor as f64 / self.total.unwrap_or(0).max(1) as f64
    }

    pub(super) fn is_over(&self) -> bool {
        self.total.is_some_and(|total| self.cursor >= total)
    }

    pub(super) fn has_failed_a_change(&self) -> bool {
        self.failed > 0 && (self.changes || self.failed == self.cursor)
    }

    pub(super) fn approve(&mut self, approver: &str, concern: Concern) {
        self.approver = Some((approver.into(), concern));
    }

    /// An approval that no person gave is for the process that gave it.
    pub(super) fn forget_automatic_approval(&mut self) {
        self.approver.take_if(|(approver, _)| approver != "user");
    }

    /// "37 of 300 done, 1 failed".
    pub(super) fn tally(&self) -> Option<String> {
        let others = [(self.failed, "failed"), (self.unknown, "cut off")]
            .into_iter()
            .filter(|&(count, _)| count > 0);
        let others: String = others.map(|(count, how)| format!(", {count} {how}")).collect();
        Some(format!(
            "{} of {} done{others}",
            self.cursor - self.failed - self.unknown,
            self.total?
        ))
    }
}

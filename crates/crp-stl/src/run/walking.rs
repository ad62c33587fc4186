//! A step that runs once for each item of a list. The list is in the session; the run holds a
//! cursor and one page of it.

use std::collections::VecDeque;

use crp_core::{
    CapabilityDescriptor, EventData, SafetyClass, ToolCall, Violation, random_id, text,
};
use crp_cso::{Document, Freshness, Item, ItemEnding, Record, ScratchEntry, excerpt};
use crp_policy::Checkpoint;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{
    Advance, Chosen, Consultation, Environment, Phase, Run,
    orienting::CLOSE_MATCH,
    recall::{Finding, Kind, Seen},
    results::Failure,
    tasks::{Origin, Progress, Stage},
};
use crate::{
    Status,
    bearings::{is_path_parameter, is_root_parameter, makes_folders},
    demand::is_harmless,
    each::{Mapping, Shape, Source},
    frame::evidence::Evidence,
    lookup::GATHERER,
    question,
};

/// The items that the run holds at a time.
pub(super) const PAGE: u64 = 16;
/// The items in a row that may fail, through no fault of their own, before the run pauses.
const MAX_STREAK: u32 = 3;
/// The same, once some items have been done, where the tool gives errors that name none of them.
const MAX_VAGUE_STREAK: u32 = 25;
const NOTE_BYTES: usize = 400;
/// The items that an approval names.
const ITEMS_NAMED: usize = 10;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Walk {
    pub shape: Shape,
    list: String,
    /// `None` until the list has been made.
    total: Option<u64>,
    /// How many items have ended, and how many of those failed.
    cursor: u64,
    failed: u64,
    /// How many were cut off and not repeated.
    unknown: u64,
    streak: u32,
    /// The items from the cursor on.
    page: VecDeque<Item>,
    /// The model's calls for the first of those.
    chosen: VecDeque<ToolCall>,
    /// The model's latest call, which a mapping has to agree with.
    sample: Option<(Item, ToolCall)>,
    mapping: Option<Mapping>,
    /// Who approved every call that the mapping gives.
    approver: Option<String>,
    /// Whether the first call runs without waiting for the second to be chosen.
    goes_alone: bool,
    /// Whether the user asked for a loop. If not, one call may turn out to take the whole list.
    is_certain: bool,
    changes: bool,
    /// Whether the reply is held to the item's code.
    copies_codes: bool,
    /// The result that has the list, if that need not be the latest.
    pub result: Option<String>,
    /// Whether the list was left out of the user's words.
    is_long: bool,
    /// Whether the model writes something for each item, because no tool is for it.
    is_written: bool,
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

    pub(super) fn approve(&mut self, approver: &str) {
        self.approver = Some(approver.into());
    }

    /// An approval that no person gave is for the process that gave it.
    pub(super) fn forget_automatic_approval(&mut self) {
        self.approver.take_if(|approver| approver != "user");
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

impl Run {
    fn walk(&mut self) -> Option<&mut Walk> {
        self.task_mut().walk.as_deref_mut()
    }

    pub(super) fn walk_on(&mut self, env: &Environment<'_>) -> Advance {
        let (id, permits) = (self.task().id, self.permits(env));
        let only_reads = self.task().progress.offered.iter().all(is_harmless);
        let Some(walk) = self.walk() else { return Ok(()) };
        let left = walk.total.map(|total| total.saturating_sub(walk.cursor));
        let consultation = match left {
            None => Some(Consultation::List),
            Some(0) => Some(Consultation::Gather),
            Some(left) => ((walk.page.len() as u64) < left.min(permits.max(2) as u64).min(PAGE))
                .then_some(Consultation::Items),
        };
        if let Some(consultation) = consultation {
            self.phase = Phase::Consulting(consultation);
            return Ok(());
        }

        let mapped = walk.page.iter().map_while(|item| walk.mapping.as_ref()?.apply(item));
        let mut calls: Vec<_> = mapped.take(if only_reads { permits } else { 1 }).collect();
        // Nothing runs until two calls are chosen, so that one approval can cover them all.
        let wanted = if walk.cursor == 0 && !walk.goes_alone { walk.page.len().min(2) } else { 1 };
        if walk.chosen.len() >= wanted {
            calls = Vec::from_iter(walk.chosen.front().cloned());
        }
        if !calls.is_empty() {
            self.close_pass()?;
            self.word_for_next_item();
            return self.select_together(
                calls.into_iter().map(|call| Chosen { task: id, call }).collect(),
            );
        }
        let clause = walk.shape.word(&walk.page[walk.chosen.len()]);
        let is_written = walk.is_written;
        self.task_mut().step.clause = clause;
        self.position()?;
        self.phase = match () {
            () if is_written => Phase::Writing,
            () if self.task().progress.offered.is_empty() => Phase::Searching,
            () => Phase::Choosing,
        };
        Ok(())
    }

    pub(super) fn word_for_next_item(&mut self) {
        if let Some(clause) = self.walk().and_then(|walk| Some(walk.shape.word(walk.page.front()?)))
        {
            self.task_mut().step.clause = clause;
        }
    }

    /// The runtime's own call for a list failed. No other list may stand in for the one named.
    pub(super) fn on_missing_list(&mut self, setback: String) -> Advance {
        let walk = self.tasks.get_mut(self.at + 1).map(|task| &mut task.walk);
        let was_a_guess =
            walk.and_then(|walk| walk.take_if(|walk| walk.shape.is_place_a_guess())).is_some();
        self.integrate("tool-failed", was_a_guess)?;
        if was_a_guess { Ok(()) } else { self.end(Status::Failed, "tool_failed", setback) }
    }

    pub(super) fn on_listed(&mut self, listed: Result<u64, String>) -> Advance {
        let total = match listed {
            Ok(listed) => listed,
            Err(doubt) => {
                return self.end(
                    Status::Failed,
                    "unclear_list",
                    format!("Nothing was done, because {doubt}."),
                );
            }
        };
        let question = self.task().walk.as_ref().map(|walk| walk.shape.body()).unwrap_or_default();
        let seen = self.latest_seen().map(|seen| seen.evidence.words()).unwrap_or_default();
        let Some(walk) = self.walk() else { return Ok(()) };
        walk.total = Some(total);
        if !walk.shape.picking.is_strict
            && matches!(walk.shape.source, Source::File(_) | Source::Kind)
            && question::missing(&question, &seen).is_empty()
            && !question::wanted(&question).is_empty()
        {
            return self.give_up_walk();
        }
        self.set_list_aside(Kind::Read, Kind::Passing);
        self.phase = Phase::Preparing;
        self.journal.record("", EventData::ItemsListed { total })
    }

    fn set_list_aside(&mut self, from: Kind, to: Kind) {
        if let Some(seen) = self.latest_seen().filter(|seen| seen.kind == from) {
            seen.kind = to;
        }
    }

    pub(super) fn on_page(&mut self, page: Vec<Item>) -> Advance {
        self.phase = Phase::Preparing;
        let Some(walk) = self.walk() else { return Ok(()) };
        walk.page = page.into();
        if (walk.page.len() as u64) < PAGE.min(walk.place().2 - walk.cursor) {
            return self.end(
                Status::Failed,
                "failed",
                "The session's store has lost part of the list.".into(),
            );
        }
        Ok(())
    }

    /// Whether the tools on offer show that the step needs no loop: one takes the whole list, or
    /// none has anything to add to it.
    pub(super) fn is_one_call_after_all(&self) -> bool {
        let (Some(walk), best) = (&self.task().walk, self.task().progress.offered.first()) else {
            return false;
        };
        let is_numbers = walk.page.iter().all(|item| item.label.parse::<f64>().is_ok());
        let takes_all = best.is_none_or(|tool| {
            let arguments = tool.required().filter(|name| !is_root_parameter(name)).count();
            tool.parameters().any(|(_, schema)| schema["type"] == "array")
                || arguments > if is_numbers { 1 } else { 2 }
                || tool.description().contains("SELECT")
                || tool.name() == "calculate"
        });
        let is_far =
            self.cso.tcf_selection.first().is_some_and(|choice| choice.score < CLOSE_MATCH);
        let is_of_a_file = matches!(walk.shape.source, Source::File(_))
            && walk.page.iter().all(|item| item.field("path").is_none());
        (!walk.is_certain && takes_all) || (!walk.changes && is_of_a_file && is_far)
    }

    /// A list that is too long to show at once is written about an item at a time.
    pub(super) fn walk_without_tools(&mut self) -> Advance {
        let Some(walk) = self.walk().filter(|walk| walk.is_long) else {
            return self.give_up_walk();
        };
        walk.is_written = true;
        self.phase = Phase::Writing;
        Ok(())
    }

    /// Does the step once, with its own words.
    pub(super) fn give_up_walk(&mut self) -> Advance {
        let task = self.task_mut();
        let was_listed = task.walk.take().is_some_and(|walk| walk.shape.source == Source::Listed);
        task.step.clause.clone_from(&task.title);
        task.progress = Progress::default();
        if was_listed {
            task.stage = Stage::Planned;
            self.phase = Phase::Preparing;
            return Ok(());
        }
        self.set_list_aside(Kind::Passing, Kind::Read);
        self.position()?;
        self.phase = Phase::Writing;
        Ok(())
    }

    pub(super) fn changes_each(&self) -> bool {
        self.task().walk.as_ref().is_some_and(|walk| walk.changes)
    }

    pub(super) fn is_past_first_item(&self) -> bool {
        self.task().walk.as_ref().is_some_and(|walk| walk.cursor > 0 || walk.sample.is_some())
    }

    /// The item that the model is choosing a call for.
    fn item_in_hand(&self) -> Option<&Item> {
        self.task().walk.as_ref().and_then(|walk| walk.page.get(walk.chosen.len()))
    }

    /// The code of the item in hand, the first time that a call fails to have it. From then on the
    /// reply is held to it.
    pub(super) fn miscopied_code(&mut self, call: &ToolCall) -> Option<String> {
        let item = self.item_in_hand().filter(|item| !item.is_row)?;
        let (code, arguments) =
            (item.field("id")?.to_owned(), call.arguments.to_string().to_lowercase());
        let wants_title = self.task().walk.as_ref()?.shape.wants_titles();
        let is_missing = !wants_title && !arguments.contains(&code.to_lowercase());
        (is_missing && !std::mem::replace(&mut self.walk()?.copies_codes, true)).then_some(code)
    }

    /// The value of a required argument that the item in hand settles: a folder to make inside the
    /// one that is named, or a code that the model has shown it cannot copy.
    pub(super) fn value_from_item(
        &self,
        tool: &CapabilityDescriptor,
        parameter: &str,
        folders: &[String],
    ) -> Option<String> {
        let (walk, item) = self.task().walk.as_ref().zip(self.item_in_hand())?;
        tool.required().filter(|name| !is_root_parameter(name)).eq([parameter]).then_some(())?;
        let name = item.field("id").filter(|_| !item.is_row).unwrap_or(&item.label);
        let is_search =
            !item.is_row && tool.name().starts_with("search") && text::listed("query q", parameter);
        match folders {
            [folder]
                if makes_folders(tool)
                    && !walk.shape.body().contains(['<', '{'])
                    && !item.is_row =>
            {
                Some(format!("{}/{name}", folder.trim_end_matches('/')))
            }
            _ => Some(name.into())
                .filter(|_| (walk.copies_codes || is_search) && !is_path_parameter(parameter)),
        }
    }

    pub(super) fn on_item_choice(&mut self, call: ToolCall) -> Advance {
        // Every item is done with the same tool.
        self.progress().offered.retain(|tool| tool.capability_id == call.tool);
        let changes = self.demand().effect() != Some(crp_core::Effect::Read)
            && !self.task().progress.offered.iter().all(is_harmless);
        self.phase = Phase::Preparing;
        let Some(walk) = self.walk() else { return Ok(()) };
        walk.changes |= changes;
        let sample = (walk.page[walk.chosen.len()].clone(), call.clone());
        let learnt = walk
            .sample
            .as_ref()
            .filter(|_| walk.mapping.is_none())
            .and_then(|earlier| Mapping::learn(earlier, &sample, &walk.shape.body()));
        walk.sample = Some(sample);
        walk.chosen.push_back(call);
        let Some(mapping) = learnt else { return Ok(()) };
        let pattern = mapping.pattern();
        walk.chosen.clear();
        walk.mapping = Some(mapping);
        self.journal.record("", EventData::MappingLearnt { pattern })
    }

    /// Whether `call` is one that an approval of the whole step showed.
    pub(super) fn is_covered(&self, call: &ToolCall) -> bool {
        self.task().walk.as_ref().is_some_and(|walk| walk.approver.is_some())
            && self.is_mapped(call)
    }

    fn is_mapped(&self, call: &ToolCall) -> bool {
        let mapped = |walk: &Walk| walk.mapping.as_ref()?.apply(walk.page.front()?);
        self.task().walk.as_deref().and_then(mapped).as_ref() == Some(call)
    }

    pub(super) fn approval_of_all(
        &self,
        class: SafetyClass,
        call: &ToolCall,
    ) -> Option<Checkpoint> {
        let walk = self.task().walk.as_ref().filter(|_| self.is_mapped(call))?;
        let (pattern, left) = (walk.mapping.as_ref()?.pattern(), walk.total? - walk.cursor);
        let named: Vec<_> =
            walk.page.iter().take(ITEMS_NAMED).map(|item| item.label.as_str()).collect();
        let others = left - named.len() as u64;
        let others = if others > 0 { format!(" and {others} more") } else { String::new() };
        let mut checkpoint = Checkpoint::approval(self.task().step.operation, call, class);
        checkpoint.question = format!(
            "Run {} ({class}) {left} times, with {} for each of {}{others}? The first has {}.",
            call.tool,
            pattern.arguments,
            named.join(", "),
            call.arguments
        );
        Some(checkpoint)
    }

    /// An item whose values break the schema fails alone. Any other denial halts the run.
    pub(super) fn on_denial(&mut self, call: &ToolCall, violation: &Violation) -> Advance {
        if matches!(violation, Violation::InvalidArguments(_)) && self.is_mapped(call) {
            let error = violation.explain(call.tool.as_str());
            if self.journal.state() == crp_core::State::ToolSelected {
                self.journal.record(
                    "",
                    EventData::ToolExecuted {
                        status: crp_core::CallStatus::ValidationFailed,
                        error: Some(error.clone()),
                    },
                )?;
            }
            return self.end_item(ItemEnding::Failed(error));
        }
        self.halt(call.tool.as_str(), violation)
    }

    /// The model has no call for an item, or only the one that failed.
    pub(super) fn skip_item(&mut self) -> Advance {
        if let Some(walk) = self.walk().filter(|walk| !walk.chosen.is_empty()) {
            walk.goes_alone = true;
            self.phase = Phase::Preparing;
            return Ok(());
        }
        let error = self.progress().setback.take();
        self.end_item(ItemEnding::Failed(
            error.unwrap_or_else(|| "the model found no call for it".into()),
        ))
    }

    pub(super) fn on_item_result(&mut self, result: &Document<'_>) -> Advance {
        let question = &self.task().question;
        let text = result.read(question, 4 * NOTE_BYTES).text;
        let wanted = question::wanted(question);
        let is_asked = |line: &&str| text::terms(line).any(|term| wanted.contains(&term));
        let asked: Vec<_> = text.lines().filter(is_asked).collect();
        let note = if asked.is_empty() || text.len() <= NOTE_BYTES / 10 {
            text.clone()
        } else {
            asked.join("\n")
        };
        let note = excerpt(&note, question, NOTE_BYTES)
            .text
            .lines()
            .filter(|line| !line.is_empty())
            .collect::<Vec<_>>()
            .join("; ");
        self.end_item(ItemEnding::Done(if note.is_empty() { "(nothing)".into() } else { note }))
    }

    pub(super) fn on_item_failure(&mut self, failure: &Failure, setback: String) -> Advance {
        let error = failure.record.error.clone().unwrap_or_default();
        let is_first_try = self.task().progress.attempts == 0
            && !matches!(self.phase, Phase::Calling { ref calls, .. } if calls.len() > 1);
        let Some(walk) = self.walk() else { return Ok(()) };
        // A failure at the very start may be the model's mistake, which every item would repeat.
        if walk.cursor == 0
            && is_first_try
            && !failure.may_have_acted
            && !failure.is_silent
            && failure.blames_a_constant(walk.page.front())
        {
            (walk.mapping, walk.sample, walk.approver) = (None, None, None);
            walk.chosen.clear();
            walk.goes_alone = true;
            let progress = self.progress();
            (progress.attempts, progress.setback) = (1, Some(setback));
            return self.integrate("tool-failed", false);
        }
        if failure.record.status == crp_core::CallStatus::NotRegistered {
            self.integrate("tool-failed", false)?;
            return self.pause(
                Status::Failed,
                "tool_failed",
                format!("The list cannot go on: {error}."),
            );
        }
        let is_vague = failure.is_silent || failure.blames_a_constant(walk.page.front());
        let most = if failure.is_silent || walk.failed == walk.cursor {
            MAX_STREAK
        } else {
            MAX_VAGUE_STREAK
        };
        let streak = if is_vague { walk.streak + 1 } else { 0 };
        let doubt = if failure.may_have_acted { ", and it may have taken effect" } else { "" };
        self.end_item(ItemEnding::Failed(format!("{error}{doubt}")))?;
        match self.walk() {
            Some(walk) if streak < most || walk.is_over() => walk.streak = streak,
            _ => {
                return self.pause(
                    Status::Failed,
                    "tool_failed",
                    format!("The tool failed for {streak} items in a row: {error}."),
                );
            }
        }
        Ok(())
    }

    pub(super) fn end_item(&mut self, ending: ItemEnding) -> Advance {
        let error = match &ending {
            ItemEnding::Failed(error) => Some(error.clone()),
            ItemEnding::Done(_) | ItemEnding::Unknown => None,
        };
        self.ensure_pass()?;
        self.progress().setback = None;
        let Some(walk) = self.walk() else { return Ok(()) };
        let (list, position, total) = walk.place();
        let label = walk.page.pop_front().map(|item| item.label).unwrap_or_default();
        walk.chosen.pop_front();
        (walk.cursor, walk.streak) = (position + 1, 0);
        walk.failed += u64::from(error.is_some());
        walk.unknown += u64::from(ending == ItemEnding::Unknown);
        self.records.push(Record::ItemEnded { list, position, ending });
        let verdict = if error.is_some() { "tool-failed" } else { "tool-grounded" };
        self.journal.record("", EventData::ItemEnded { position, total, label, error })?;
        self.integrate(verdict, false)
    }

    /// Keeps what was gathered as a result. It is the answer, unless the step asks a question of it.
    pub(super) fn on_gathered(&mut self, lines: String) -> Advance {
        let task = self.task();
        let Some(walk) = &task.walk else { return Ok(()) };
        let (list, _, total) = walk.place();
        let asks_more = question::sums_up(&task.question) && !task.question.contains(" each")
            || text::words(&task.question)
                .take(2)
                .any(|word| text::listed("which who compare summarise summarize", &word));
        let is_report = walk.changes
            || walk.is_written
            || total == 0
            || (task.origin == Origin::User && !asks_more);
        let tally = if total == 0 {
            "There was nothing to do: the list is empty".into()
        } else {
            walk.tally().unwrap_or_default()
        };
        let text =
            if is_report { format!("{tally}.\n{lines}").trim_end().to_owned() } else { lines };
        let arguments = if is_report {
            json!({"list": list, "total": total})
        } else {
            json!({"of": walk.shape.picking.noun})
        };
        let call = ToolCall { tool: GATHERER.parse().expect("the id is legal"), arguments };
        let document = Document::new(&text);
        let entry = ScratchEntry::new(&call, &document, Freshness::Static, self.journal.now);
        let mut evidence = Evidence::of(&entry, &document, &task.question, self.full_allowance());
        evidence.call = format!("each {} ({tally})", walk.shape.picking.noun);
        let seen = Seen {
            evidence,
            question: task.question.clone(),
            kind: if is_report { Kind::Report } else { Kind::Read },
        };
        self.findings.push(Finding::Result(seen.into()));
        self.records.push(Record::Result(entry, text));
        let task = self.task_mut();
        task.step.clause.clone_from(&task.title);
        self.integrate("tool-grounded", true)?;
        // What follows may count on every item: the originals go once the copies are made.
        if self.pending() > 0
            && self.task().walk.as_ref().is_some_and(|walk| walk.has_failed_a_change())
        {
            self.phase = Phase::Consulting(Consultation::Reports(None));
        }
        Ok(())
    }
}

impl Failure {
    /// Whether the error is not about the item, so that the call itself may be wrong.
    fn blames_a_constant(&self, item: Option<&Item>) -> bool {
        let error = self.record.error.as_deref().unwrap_or_default();
        item.is_some_and(|item| !error.contains(item.field("id").unwrap_or(&item.label)))
    }
}

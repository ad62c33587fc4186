//! How each item of a list ends, and what is gathered from them all.

use super::{
    Advance, Consultation, Environment, Phase, Run,
    findings::{Finding, Kind, Seen},
    results::Failure,
    tasks::{Origin, Task},
};
use crate::{Status, frame::evidence::Evidence, lookup::GATHERER, question};
use crp_core::{EventData, ToolCall, text};
use crp_cso::{Document, Freshness, Item, ItemEnding, Record, ScratchEntry, excerpt};
use serde_json::json;

/// The items in a row that may fail, through no fault of their own, before the run pauses.
const MAX_STREAK: u32 = 3;
/// The same, once some items have been done, where the tool gives errors that name none of them.
const MAX_VAGUE_STREAK: u32 = 25;
const NOTE_BYTES: usize = 400;

impl Run {
    pub(super) fn on_item_result(
        &mut self,
        result: &Document<'_>,
        env: &Environment<'_>,
    ) -> Advance {
        let text = result.read(&self.task().question, 4 * NOTE_BYTES).text;
        self.screen(&text, env)?;
        let question = &self.task().question;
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
        let needs_another_tool = self.task().progress.offered.is_empty();
        let is_first_try = self.task().progress.attempts == 0
            && !matches!(self.phase, Phase::Calling { ref calls, .. } if calls.len() > 1);
        let Some(walk) = self.walk() else { return Ok(()) };
        // A failure at the very start may be the model's mistake, which every item would repeat.
        if walk.cursor == 0
            && is_first_try
            && !failure.may_have_acted
            && !failure.is_silent
            && (needs_another_tool || failure.blames_a_constant(walk.page.front()))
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

    /// Whether what is gathered is the answer, and not something to ask a question of.
    pub(super) fn ends_in_a_report(&self) -> bool {
        let Task { question, origin, walk, .. } = self.task();
        let opens_a_question = text::words(question)
            .take(2)
            .any(|word| text::listed("which who compare summarise summarize", &word));
        let asks_more =
            opens_a_question || (question::sums_up(question) && !question.contains(" each"));
        (*origin == Origin::User && !asks_more)
            || walk
                .as_ref()
                .is_some_and(|walk| walk.changes || walk.is_written || walk.total == Some(0))
    }

    /// Keeps what was gathered as a result.
    pub(super) fn on_gathered(&mut self, lines: String) -> Advance {
        let task = self.task();
        let Some(walk) = &task.walk else { return Ok(()) };
        let (list, _, total) = walk.place();
        let is_report = self.ends_in_a_report();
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

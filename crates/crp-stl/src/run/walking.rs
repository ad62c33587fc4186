//! A step that runs once for each item of a list. Here it gets its list, and goes from one
//! item to the next.

use crp_core::{EventData, text};
use crp_cso::Item;

use super::{
    Advance, Chosen, Consultation, Environment, Phase, Run,
    findings::Kind,
    selecting::CLOSE_MATCH,
    tasks::{Progress, Stage},
    walk::{PAGE, Walk},
};
use crate::{
    Status,
    bearings::{is_path_parameter, is_root_parameter},
    demand::is_harmless,
    each::Source,
    question,
};

impl Run {
    pub(super) fn walk(&mut self) -> Option<&mut Walk> {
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
        self.recast_latest(Kind::Read, Kind::Passing);
        self.phase = Phase::Preparing;
        self.journal.record("", EventData::ItemsListed { total })
    }

    pub(super) fn recast_latest(&mut self, from: Kind, to: Kind) {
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
        let is_far = best.is_none_or(|tool| {
            let (body, about) = (
                walk.shape.body(),
                format!("{} {}", text::name_words(tool.name()).join(" "), tool.description()),
            );
            let is_close =
                self.cso.tcf_selection.first().is_some_and(|choice| choice.score >= CLOSE_MATCH);
            tool.required().any(is_path_parameter)
                || !(is_close || question::shares_a_word(&body, &about))
        });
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
        self.recast_latest(Kind::Passing, Kind::Read);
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
}

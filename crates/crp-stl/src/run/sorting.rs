//! Before the first step: steps that want the same tool become one, and a step that has all its
//! values is shown nothing of the others.
//!
//! A small model that sees an earlier call copies it. It does far better when it writes all of one
//! tool's calls at once, from only the words that are about that tool.

use std::sync::LazyLock;

use crp_core::{CapabilityDescriptor, CapabilityId, Effect, Operation, mention, text};
use crp_tcf::{Query, Selection};
use regex::Regex;

use super::{
    Advance, Environment, Phase, Run,
    findings::Finding,
    fitting::shared_terms,
    mending::AMOUNT,
    offering::AMOUNTS,
    tasks::{Origin, Task},
};
use crate::{Desk, demand::Demand, question::pattern};

static LIKEWISE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"\b(repeat|the same (calculation|thing|process|data|for)|do the same|what if)\b")
});
static USES_A_RESULT: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"\b(that|this|previous|(use|using|with|of|multiply|divide|add|to|from|by) the) (result|answer|output|total|sum)\b|\bthat (number|value|amount)\b|^\W*(\w+ ){1,3}(it|that) (by|to|from|with|into)\b",
    )
});
static LEANS_BACK: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"\b(same|these|those|previous|above|earlier|each)\b|\b(in|of|for|at|to) that\b|^\W*(\w+ ){1,3}(it|them)\b",
    )
});

/// The tool that each step so far seems to want; `None` for one that must stay apart.
pub(super) type Labels = Vec<Option<CapabilityId>>;

impl Run {
    pub(super) fn sorting_query(&self, labels: &Labels) -> Query {
        let step = &self.tasks[labels.len()].step;
        let mut query = Query::new(&step.clause, 1);
        (query.operation, query.effect, query.fill) =
            (Some(step.operation), Demand(step).effect(), true);
        query
    }

    pub(super) fn on_sorted(
        &mut self,
        mut labels: Labels,
        selection: Selection,
        env: &Environment<'_>,
    ) -> Advance {
        let task = &self.tasks[labels.len()];
        let best = selection
            .offered
            .last()
            .map(|(_, tool)| tool)
            .filter(|tool| task.may_be_joined() && !env.desk.keeps_things(tool));
        let label = best.and_then(|tool| {
            let clause = &task.step.clause;
            let is_about_it = shared_terms(clause, tool) > 0;
            // "And what about Wick?" only has new values for the step before.
            let is_fragment = !is_about_it
                && task.has_values()
                && Effect::of_request(clause) == Some(Effect::Read);
            match is_fragment || LIKEWISE.is_match(clause) {
                true => labels.last().cloned().flatten(),
                false => is_about_it.then(|| tool.capability_id.clone()),
            }
        });
        labels.push(label);
        if labels.len() < self.tasks.len() {
            self.phase = Phase::Sorting(labels);
            return Ok(());
        }

        let mut joined: Vec<(Option<CapabilityId>, Task)> = Vec::new();
        for (label, task) in labels.into_iter().zip(std::mem::take(&mut self.tasks)) {
            let changes = |task: &Task| Demand(&task.step).wants_change();
            let home = joined
                .iter()
                .rposition(|(other, _)| label.is_some() && *other == label)
                .filter(|&home| {
                    // Nothing moves past a change, or past a step that may feed it.
                    let is_movable = |(label, other): &(Option<_>, Task)| {
                        label.is_some() && !changes(other) && !changes(&task)
                    };
                    Demand(&joined[home].1.step).needs_a_tool() == Demand(&task.step).needs_a_tool()
                        && !task.waits_for_a_result()
                        && joined[home + 1..].iter().all(is_movable)
                });
            match home {
                Some(home) => joined[home].1.join(&task),
                None => joined.push((label, Task { id: joined.len(), ..task })),
            }
        }
        self.tasks = joined.into_iter().map(|(_, task)| task).collect();
        self.update_goal();
        self.phase = Phase::Preparing;
        Ok(())
    }

    /// Whether the step's own words are all that a call of one of `tools` needs.
    pub(super) fn needs_no_other_step(&self, desk: &Desk, tools: &[CapabilityDescriptor]) -> bool {
        let task = self.task();
        let is_found = |name: &str| {
            let mut results = self.findings.iter().filter_map(Finding::seen);
            text::name_words(name).last().is_some_and(|last| last == "id")
                && results.any(|seen| {
                    text::name_words(&seen.evidence.reading.text).iter().any(|word| word == "id")
                })
        };
        task.is_fresh()
            && self.tasks.iter().all(|task| task.origin == Origin::User)
            && task.has_values()
            && !task.waits_for_a_result()
            && (task.is_joined
                || !LEANS_BACK
                    .is_match(text::sentences(&task.step.clause).next().unwrap_or_default()))
            && tools.first().is_some_and(|best| task.has_numbers_for(best))
            && !tools.iter().any(|tool| {
                desk.keeps_things(tool)
                    || !tool.dependencies.is_empty()
                    || tool.required().any(is_found)
            })
    }
}

impl Task {
    fn may_be_joined(&self) -> bool {
        self.step.operation != Operation::Clarify
            && !Demand(&self.step).reasons()
            && self.walk.as_ref().is_none_or(|walk| !walk.is_certain)
            && !text::words(&self.step.clause).any(|word| word == "every")
    }

    fn has_values(&self) -> bool {
        let clause = &self.step.clause;
        clause.contains(|c: char| c.is_ascii_digit())
            || clause.contains(" '")
            || !mention::mentions(clause).is_empty()
    }

    /// Whether its words have as many numbers as `tool` needs.
    fn has_numbers_for(&self, tool: &CapabilityDescriptor) -> bool {
        let takes_one = |name: &&str| {
            let kind = &tool.input_schema["properties"][*name]["type"];
            kind == "number" || kind == "integer"
        };
        let is_spelt = |word: &String| text::listed(AMOUNTS, word);
        let clause = &self.step.clause;
        AMOUNT.find_iter(clause).count() + text::words(clause).filter(is_spelt).count()
            >= tool.required().filter(takes_one).count()
    }

    fn waits_for_a_result(&self) -> bool {
        let is_about_someone = || text::says(&self.step.clause, "he she his her him their they");
        USES_A_RESULT.is_match(&self.step.clause) || (!self.has_values() && is_about_someone())
    }

    fn join(&mut self, later: &Self) {
        let gap = if self.step.clause.ends_with(['.', '?', '!']) { " " } else { ", and " };
        self.step.clause = format!("{}{gap}{}", self.step.clause, later.step.clause);
        (self.title, self.question) = (self.step.clause.clone(), self.step.clause.clone());
        (self.walk, self.is_joined) = (None, true);
    }
}

//! The search for a step's tools, and what is done when none fits.

use super::{Advance, Environment, Phase, Run, tasks::Origin};
use crate::{Status, demand::only_reads, question};
use crp_core::{
    CapabilityDescriptor, Choice, Effect, EventData, ExecutionMode, Rejection, RejectionReason,
    Violation, text,
};
use crp_tcf::{Query, Selection};

/// The most times that tools are picked for one step.
const MAX_SEARCHES: usize = 2;

/// The rejections that an event lists.
const REJECTIONS_SHOWN: usize = 10;

/// The score of a tool that is about what the step is about, and not merely the best there is.
pub(super) const CLOSE_MATCH: f64 = 0.66;

impl Run {
    pub(super) fn query(&self, env: &Environment<'_>) -> Query {
        let (task, cue) = (self.task(), self.cue());
        let mut query = Query::new(self.search_words(), self.cso.capability_profile.max_tools());
        query.operation = Some(task.step.operation);
        query.effect = self.demand().effect();
        query.favoured_servers = self.bearings.favoured_servers(env.desk, &cue);
        if !self.demand().wants_change() {
            query.favoured_tools = self.bearings.favoured_tools(env.desk, &cue);
        }
        query.passed_over.clone_from(&task.progress.passed_over);
        query.passed_over.extend(env.desk.needless_clocks(&task.step.clause));
        // What failed is mended where it failed.
        query.favoured_servers.extend(
            task.progress
                .tried
                .iter()
                .filter(|_| task.progress.setback.is_some())
                .filter_map(|call| env.desk.tool(&call.tool)?.server().map(String::from)),
        );
        query.already_run = self.tools_run.iter().cloned().collect();
        if self.is_reacting() || (task.is_joined && !self.asked.is_empty()) {
            // One frame has to serve every part of the request.
            (query.operation, query.effect, query.fill) = (None, None, true);
            task.progress.wanted.iter().for_each(|wanted| query.text.clone_from(wanted));
        }
        query
    }

    /// The step's words, without a row's cells or a file that has been read for it.
    fn search_words(&self) -> String {
        let task = self.task();
        if task.walk.is_some() {
            let instruction = task
                .step
                .clause
                .rsplit_once("\n(")
                .map_or(&*task.step.clause, |(instruction, _)| instruction);
            // It is the runtime that lists and goes through, so the tool need not.
            let is_the_runtimes = |word: &&str| text::listed("list each", &word.to_lowercase());
            return instruction
                .split(' ')
                .filter(|word| !is_the_runtimes(word))
                .collect::<Vec<_>>()
                .join(" ");
        }
        let cue = self.cue();
        match question::file_in(&cue).filter(|_| self.follows_a_hunch()) {
            Some(file) => cue.replacen(file, "", 1),
            None => cue,
        }
    }

    pub(super) fn follows_a_hunch(&self) -> bool {
        let before = self.at.checked_sub(1).map(|index| &self.tasks[index]);
        before.is_some_and(|task| task.origin == Origin::Hunch)
            && self.findings.iter().any(|finding| finding.seen().is_some())
    }

    pub(super) fn on_selection(&mut self, selection: Selection, env: &Environment<'_>) -> Advance {
        let Selection { mut offered, mut rejected, .. } = selection;
        offered.truncate(self.cso.capability_profile.max_tools());
        let forbidden = rejected.first().filter(|best| is_the_policys(&best.reason)).cloned();
        let is_unserved = !self.is_reacting() && self.is_unserved_by(&offered);
        let unneeded = offered
            .extract_if(.., |(choice, tool)| is_unserved || !self.has_use_for(choice, tool, env));
        let unneeded = unneeded.map(|(choice, _)| Rejection {
            capability_id: choice.capability_id,
            reason: RejectionReason::OperationMismatch,
        });
        rejected.splice(..0, unneeded.collect::<Vec<_>>());
        let rejected_total = rejected.len();
        rejected.truncate(REJECTIONS_SHOWN);
        let choices: Vec<_>;
        (choices, self.progress().offered) = offered.into_iter().unzip();
        if !choices.is_empty() {
            self.cso.tcf_selection.clone_from(&choices);
        }
        self.journal
            .record("", EventData::ToolsOffered { offered: choices, rejected, rejected_total })?;
        match forbidden {
            _ if self.is_one_call_after_all() => self.give_up_walk(),
            _ if !self.task().progress.offered.is_empty() => {
                self.phase = Phase::Surveying;
                Ok(())
            }
            Some(Rejection { capability_id, reason }) if self.demand().needs_a_tool() => {
                let operation = Some(self.task().step.operation);
                let breach = env
                    .desk
                    .tool(&capability_id)
                    .and_then(|tool| env.gate.check_offer(tool, operation).err());
                self.halt_until(
                    capability_id.as_str(),
                    &breach.unwrap_or(Violation::Policy(reason).into()),
                    None,
                )
            }
            _ => self.go_without_tools(),
        }
    }

    /// The best tool there is may still be worse than none.
    fn has_use_for(
        &self,
        choice: &Choice,
        tool: &CapabilityDescriptor,
        env: &Environment<'_>,
    ) -> bool {
        let task = self.task();
        let is_close = choice.score >= CLOSE_MATCH;
        match self.settings.mode {
            ExecutionMode::React => return true,
            ExecutionMode::RetrievalThenAnswer if Effect::of_tool(tool) != Some(Effect::Read) => {
                return false;
            }
            _ => {}
        }
        if task.progress.is_looking_on {
            return is_close && Effect::of_tool(tool) == Some(Effect::Read);
        }
        if question::is_general(&task.step.clause) {
            let name = text::name_words(tool.name()).join(" ");
            let takes_numbers = |(name, schema): (&str, &serde_json::Value)| {
                name == "expression" || schema["type"] == "number" || schema["type"] == "integer"
            };
            let is_called_for = match task.step.clause.contains(|c: char| c.is_ascii_digit()) {
                true => {
                    tool.parameters().any(takes_numbers)
                        || env.desk.zone_for("timezone", &task.step.clause).is_some()
                }
                false => question::shares_a_word(&task.step.clause, &name),
            };
            return !env.desk.keeps_things(tool)
                && ((is_close && is_called_for)
                    || tool.server().is_none()
                    || !tool.serves_intents.is_empty());
        }
        if task.walk.is_some() && self.demand().wants_change() {
            return !only_reads(tool);
        }
        // A look ahead of a change must not make one.
        task.origin != Origin::Hunch || only_reads(tool)
    }

    /// No offered tool fits, so others are looked for.
    pub(super) fn search_again(&mut self) -> Advance {
        if self.is_past_first_item() {
            return self.skip_item();
        }
        let progress = self.progress();
        progress.searches += 1;
        progress.refusals.clear();
        progress.passed_over.extend(progress.offered.drain(..).map(|tool| tool.capability_id));
        // Once the right tool has failed to make a change, a worse one could only do harm.
        let progress = &self.task().progress;
        let settled = if self.demand().wants_change() {
            progress.setback.is_some()
        } else {
            progress.has_result
        };
        if settled || progress.searches >= MAX_SEARCHES {
            return self.go_without_tools();
        }
        self.phase = Phase::Selecting;
        Ok(())
    }

    pub(super) fn go_without_tools(&mut self) -> Advance {
        // One of several calls has failed, so the others' results do not finish the step.
        let has_result = self.task().progress.has_result && !self.task().progress.is_several;
        if self.task().is_optional() || (has_result && !self.demand().needs_a_tool()) {
            self.integrate(if has_result { "tool-grounded" } else { "selection-only" }, true)
        } else if let Some(setback) = self.progress().setback.take() {
            self.end(Status::Failed, "tool_failed", setback)
        } else if self.demand().needs_a_tool()
            || self.task().origin == Origin::Prerequisite
            || self.changes_each()
            || (self.task().progress.has_declined_a_change && self.demand().wants_change())
        {
            let message = format!(
                "No available tool can do this, so it was not done: {}",
                text::one_line(&self.task().title, 200)
            );
            self.end(Status::Failed, "no_tool", message)
        } else if self.task().walk.is_some() {
            self.walk_without_tools()
        } else {
            self.phase = Phase::Writing;
            Ok(())
        }
    }

    /// Whether the step only thinks over what earlier steps found, or wants a change that none of
    /// `offered` could make.
    fn is_unserved_by(&self, offered: &[(Choice, CapabilityDescriptor)]) -> bool {
        let (demand, mut tools) = (self.demand(), offered.iter().map(|(_, tool)| tool));
        if demand.needs_a_tool() {
            return tools.all(only_reads);
        }
        demand.reasons()
            && !self.findings.is_empty()
            && !self.task().progress.has_result
            && self.task().walk.is_none()
            && !tools.any(|tool| demand.is_purpose_of(tool))
    }
}

fn is_the_policys(reason: &RejectionReason) -> bool {
    use RejectionReason::*;
    matches!(
        reason,
        Blocklist
            | NotInAllowlist
            | SafetyClassBlocked(_)
            | DataResidencyConflict { .. }
            | PolicyDomainMismatch
    )
}

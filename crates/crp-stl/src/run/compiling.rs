//! What a frame could hold, put to the context compiler.

use crp_context::{Budget, Cue, Input, Output, Part, Unit, compile};
use crp_core::{CapabilityDescriptor, ModelRequest, text};

use super::{
    Environment, Phase, Run,
    findings::{Finding, Kind},
};
use crate::{
    OperationFrame,
    frame::{evidence::marked, signature},
};

/// The relevance of a finding that the frame has no place for, unless another is left out.
const SPARE: f64 = 0.4;

/// A part of a frame's content.
pub(super) struct Offer {
    pub id: String,
    pub text: String,
    list: List,
    /// From 0, for the most relevant. `None` if it is spare.
    rank: Option<usize>,
}

#[derive(Clone, Copy, PartialEq)]
enum List {
    Turns,
    Memory,
    State,
}

impl Offer {
    pub(super) fn is_usual(&self) -> bool {
        self.rank.is_some()
    }
}

impl Run {
    /// The `most` findings that bear on `assignment`, as many spare ones, and where the step stands.
    pub(super) fn offers(
        &self,
        env: &Environment<'_>,
        assignment: &str,
        most: usize,
        tools: &[CapabilityDescriptor],
        allowance: usize,
        cue: &Cue,
    ) -> Vec<Offer> {
        let (task, progress) = (self.task(), &self.task().progress);
        let mut findings = self.relevant_findings(assignment, 2 * most);
        // An item's frame is the same size, and reads the same, whatever came before it.
        findings.retain(|(_, finding)| {
            task.walk.is_none()
                || tools.is_empty()
                || finding.seen().is_none_or(|seen| seen.kind == Kind::Read)
        });
        let is_apart = self.needs_no_other_step(env.desk, tools);
        findings.retain(|(_, finding)| !is_apart || self.at == 0 || finding.seen().is_none());
        let share = allowance / findings.iter().filter(|(rank, _)| *rank < most).count().max(1);
        let shown = findings.into_iter().map(|(rank, finding)| {
            let (name, list) = match finding {
                Finding::Result(seen) => (seen.evidence.scratch_id.as_str(), List::Memory),
                Finding::Exchange { .. } => ("turn", List::Turns),
                Finding::Said(_) => ("said", List::Memory),
                Finding::Written(_) => ("written", List::Memory),
            };
            Offer {
                id: format!("{name}#{rank}"),
                text: finding.show(assignment, share),
                list,
                rank: (rank < most).then_some(rank),
            }
        });

        let brief = |trouble: &String| text::shorten(trouble, allowance / 4);
        let rules = self.cso.active_constraints.iter().filter(|rule| !assignment.contains(*rule));
        let rules = rules.rev().map(String::as_str).collect::<Vec<_>>().join(" ");
        let state = [
            (
                "rules",
                (!rules.is_empty()).then(|| brief(&format!("Keep to what I said before: {rules}"))),
            ),
            ("setback", progress.setback.as_ref().map(brief).map(marked)),
            ("hint", progress.hint.as_ref().map(brief).map(marked)),
            (
                "refusal",
                progress
                    .refusals
                    .last()
                    .map(|reason| format!("Your last reply could not be used: {}.", brief(reason))),
            ),
            ("text-so-far", Some(cue.notes.clone()).filter(|notes| !notes.is_empty())),
        ];
        let state = state.into_iter().filter_map(|(id, text)| {
            Some(Offer { id: format!("#{id}"), text: text?, list: List::State, rank: Some(0) })
        });
        shown.filter(|offer| offer.is_usual() || offer.list == List::Memory).chain(state).collect()
    }

    /// Asks the compiler about the usual `frame`, whose prompt is `request` and has `tokens`.
    pub(super) fn compile(
        &self,
        env: &Environment<'_>,
        offers: &[Offer],
        (frame, request, tokens): (&OperationFrame, &ModelRequest, usize),
        prose_chars: usize,
    ) -> Output {
        let (count, relevance) = (env.count_tokens, |rank: usize| 1.0 - rank as f64 / 50.0);
        let user_message = Part::new(&frame.assignment, count(&frame.assignment));
        let mut input = Input::new(
            Part::new(&request.messages[0].content, 0),
            user_message,
            Budget::new(self.frame_budget),
        );
        let mut rest = tokens.saturating_sub(input.user_message.tokens);
        for Offer { id, text, list, rank } in offers {
            let mut unit = Unit::new(id, text, count(text), rank.map_or(SPARE, relevance));
            unit.required = *list == List::State;
            unit.evidence_ref =
                id.split('#').next().filter(|name| name.starts_with("scr_")).map(String::from);
            rest = rest.saturating_sub(rank.map_or(0, |_| unit.tokens));
            match list {
                List::Turns => input.recent_turns.push(unit),
                List::Memory => input.memory_candidates.push(unit),
                List::State => input.active_state.push(unit),
            }
        }
        for (rank, tool) in
            frame.tool_positioning_frame.iter().flat_map(|tools| &tools.capabilities).enumerate()
        {
            let text = signature::describe(tool, prose_chars);
            let mut unit =
                Unit::new(tool.capability_id.as_str(), &text, count(&text), relevance(rank));
            unit.required = matches!(self.phase, Phase::Inspecting);
            rest = rest.saturating_sub(unit.tokens);
            input.tool_metadata.push(unit);
        }
        input.task.tokens = rest;
        input.budget.max_candidates = Some(
            offers.iter().filter(|offer| offer.list == List::Memory && offer.is_usual()).count(),
        );
        compile(env.compiler, &input)
    }
}

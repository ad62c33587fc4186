//! Builds the frame for the decision in hand, within the budget.

use crp_context::Cue;
use crp_core::{
    CapabilityDescriptor, EventData, ModelReply, ModelRequest, Operation, chain::sha256_hex, text,
};

use super::{
    Advance, Environment, Phase, Run, Step,
    compiling::Offer,
    findings::{Finding, Kind},
    tasks::Origin,
};
use crate::{
    GoalCompass, OperationFrame, Status,
    frame::{evidence::marked, prompt},
    question,
};

/// The bytes of findings that a frame starts from, for each token of the profile's allowance.
const BYTES_PER_TOKEN: usize = 2;
/// A description gets this fraction of those bytes.
const PROSE_SHARE: usize = 16;
/// Below this, a frame drops a tool rather than shrink further.
const MIN_ALLOWANCE: usize = 48;
/// The most findings in the frame for the answer.
const MAX_FINDINGS: usize = 12;

impl Run {
    /// The request for the model, or `None` if the run ended because no frame fits.
    pub(super) fn prompt(&mut self, env: &Environment<'_>) -> Advance<Option<Step>> {
        if matches!(self.phase, Phase::Choosing) && self.bar_tools(env)? {
            return Ok(None);
        }
        let tool_counts = match self.phase {
            Phase::Choosing => 1..=self.callable().count(),
            Phase::Inspecting => 1..=1,
            _ => 0..=0,
        };
        if matches!(self.phase, Phase::Writing) && self.task().progress.text.is_none() {
            self.progress().text = Some(self.begin_text());
        }
        for tools in tool_counts.rev() {
            for allowance in self.allowances() {
                if let Some(request) = self.frame_within(env, tools, allowance)? {
                    return Ok(Some(Step::Generate(request)));
                }
            }
        }
        self.fail_for_room().map(|()| None)
    }

    /// The bytes of findings to try, from the most.
    pub(super) fn allowances(&self) -> impl Iterator<Item = usize> + use<> {
        let halved = |bytes: &usize| Some(bytes / 2).filter(|&bytes| bytes >= MIN_ALLOWANCE);
        std::iter::successors(Some(self.full_allowance()), halved)
    }

    pub(super) fn fail_for_room(&mut self) -> Advance {
        let message = format!(
            "This step does not fit in a frame of {} tokens. Shorten the request, or use a larger model or capability profile.",
            self.frame_budget
        );
        self.end(Status::Failed, "frame_too_large", message)
    }

    /// The request, if a frame with this many tools and bytes of findings fits.
    fn frame_within(
        &mut self,
        env: &Environment<'_>,
        tools: usize,
        allowance: usize,
    ) -> Advance<Option<ModelRequest>> {
        let mut tools: Vec<_> = match self.phase {
            Phase::Inspecting => vec![self.inspector()],
            _ => self.callable().take(tools).cloned().collect(),
        };
        let text =
            self.task().progress.text.as_ref().filter(|_| matches!(self.phase, Phase::Writing));
        let cue = text.map(|text| text.cue(allowance / 2)).unwrap_or_default();
        let most = if self.shows_whole_request() || self.is_reacting() {
            MAX_FINDINGS
        } else {
            self.operation().facts_per_frame()
        };
        let offers = self.offers(env, self.assignment(), most, &tools, allowance, &cue);
        let render = |tools: &[_], is_shown: &dyn Fn(&Offer) -> bool| {
            let content =
                offers.iter().filter(|offer| is_shown(offer)).map(|offer| offer.text.clone());
            let frame = self.build_frame(env, tools, content.collect(), allowance, &cue);
            let mut request = prompt::render(&frame, allowance / PROSE_SHARE, self.reply_tokens);
            request.reply_start.clone_from(&cue.reply_start);
            let tokens = prompt::tokens(&request, env.count_tokens);
            (tokens <= self.frame_budget).then_some((frame, request, tokens))
        };
        let Some(usual) = render(&tools, &Offer::is_usual) else { return Ok(None) };
        let compiled =
            self.compile(env, &offers, (&usual.0, &usual.1, usual.2), allowance / PROSE_SHARE);
        let is_chosen = |offer: &Offer| compiled.selection.has(&offer.id);
        let hidden: Vec<_> = tools
            .extract_if(.., |tool| !compiled.selection.has(tool.capability_id.as_str()))
            .collect();
        let is_usual =
            hidden.is_empty() && offers.iter().all(|offer| offer.is_usual() == is_chosen(offer));
        let Some((frame, request, tokens)) =
            (if is_usual { Some(usual) } else { render(&tools, &is_chosen) })
        else {
            return Ok(None);
        };

        self.progress().offered.retain(|tool| !hidden.contains(tool));
        if let Some(schema) = request.contract.schema() {
            self.cso.structured_output_contract =
                Some(format!("json-schema/sha256:{}", sha256_hex(&schema.to_string())));
        }
        if matches!(self.phase, Phase::Choosing) {
            self.note_exposure(&frame);
        }
        (self.frame, self.frame_tokens) = (Some(frame), tokens);
        self.journal.record("", compiled.event()).map(|()| Some(request))
    }

    /// Withdraws what the policy forbids, which may have tightened since the tools were picked. Says
    /// whether that left none, and halted the run.
    fn bar_tools(&mut self, env: &Environment<'_>) -> Advance<bool> {
        let (operation, mut barred) = (Some(self.task().step.operation), None);
        self.progress().offered.retain(|tool| {
            let checked = env.gate.check_offer(tool, operation);
            checked.map_err(|breach| barred = Some((tool.capability_id.clone(), breach))).is_ok()
        });
        match barred.filter(|_| self.callable().next().is_none()) {
            Some((tool, breach)) => self.halt_until(tool.as_str(), &breach, None).map(|()| true),
            None => Ok(false),
        }
    }

    /// The bytes of findings in a frame that has not had to shrink.
    pub(super) fn full_allowance(&self) -> usize {
        self.cso.capability_profile.frame_tokens() * BYTES_PER_TOKEN
    }

    /// Counts the frame that `reply` answers.
    pub(super) fn count(&mut self, reply: &ModelReply) -> Advance {
        let frame_tokens = self.frame_tokens;
        self.totals.frame_tokens += frame_tokens;
        self.totals.largest_frame = self.totals.largest_frame.max(frame_tokens);
        for reason in reply.fallbacks.iter().cloned() {
            self.journal.record("", EventData::ProviderFellBack { reason })?;
        }
        self.journal.record("", EventData::ModelReplied { frame_tokens, usage: reply.usage })
    }

    /// Whether the text being written is the answer: the closing one, or that of a last step
    /// with no other written step to take in.
    pub(super) fn is_answering(&self) -> bool {
        let wrote_before =
            self.findings.iter().any(|finding| matches!(finding, Finding::Written(_)));
        match self.pending() {
            0 => true,
            1 => {
                self.task().step.operation != Operation::Clarify
                    && !wrote_before
                    && self.task().walk.is_none()
            }
            _ => false,
        }
    }

    fn shows_whole_request(&self) -> bool {
        matches!(self.phase, Phase::Writing) && self.is_answering()
    }

    /// The user's words for the decision in hand.
    pub(super) fn assignment(&self) -> &str {
        match self.phase {
            _ if self.shows_whole_request() => &self.request,
            Phase::Inspecting => &self.task().question,
            _ => &self.task().step.clause,
        }
    }

    fn operation(&self) -> Operation {
        if self.pending() == 0 { Operation::Synthesise } else { self.task().step.operation }
    }

    fn build_frame(
        &self,
        env: &Environment<'_>,
        tools: &[CapabilityDescriptor],
        content: Vec<String>,
        allowance: usize,
        cue: &Cue,
    ) -> OperationFrame {
        let (task, operation, whole_request) =
            (self.task(), self.operation(), self.shows_whole_request());
        let is_apart = self.needs_no_other_step(env.desk, tools);
        let asked = || self.tasks.iter().filter(|task| task.origin == Origin::User);
        let part = asked()
            .position(|other| other.id == task.id)
            .filter(|_| !whole_request && task.walk.is_none() && !is_apart);
        let (output_contract, success_test) = match tools.len() {
            0 => ("text", "The text is not empty, and its values are in the evidence."),
            _ => (
                "tool-call",
                "The call passes the gate, and its result satisfies the tool's output schema.",
            ),
        };
        OperationFrame {
            instructions: self.instructions.clone(),
            operation_type: operation,
            assignment: cue.assignment.as_deref().unwrap_or(self.assignment()).into(),
            frame_content: content,
            bearings: marked(text::shorten(
                &self
                    .bearings
                    .notes(env.desk, &self.cue_with_leads(), tools, task.walk.is_none())
                    .join("; "),
                allowance / 2,
            )),
            goal_compass: GoalCompass::new(
                &self.request,
                part.map(|index| (index + 1, asked().count())),
                if tools.is_empty() && cue.notes.is_empty() && cue.assignment.is_none() {
                    self.writing_constraint(operation)
                } else {
                    ""
                },
            ),
            success_test: success_test.into(),
            output_contract: output_contract.into(),
            depth: self.depth,
            tool_positioning_frame: (!tools.is_empty()).then(|| self.offer(env.desk, tools)),
        }
    }

    /// Without a closing instruction, a small model copies the output or the request back.
    fn writing_constraint(&self, operation: Operation) -> &'static str {
        let kinds: Vec<_> =
            self.findings.iter().filter_map(Finding::seen).map(|seen| seen.kind).collect();
        let has_result = !kinds.is_empty();
        let ended_on_change = self.pending() == 0 && kinds.last() == Some(&Kind::Change);
        match operation {
            _ if question::is_remark(&self.request) => "Reply only that you have noted it.",
            Operation::Clarify => "Reply with only the question to ask me.",
            _ if ended_on_change => "Tell me in one sentence what was done.",
            _ if has_result => "Answer from the output above.",
            _ => "",
        }
    }
}

//! Checkpoints: questions to the user, approvals, and what to do about a change that was cut off.

use std::collections::BTreeSet;

use crp_core::{CallRecord, CallStatus, EventData, Operation, Violation, mention, text};
use crp_cso::{ItemEnding, Provenance};
use crp_policy::{Action, Checkpoint, Resolution};

use super::{
    Advance, Asked, Chosen, Phase, Run,
    findings::Finding,
    push_recent,
    tasks::{Origin, Stage},
};
use crate::{Clarification, Status, reference};

/// The most questions to the user in one step.
const MAX_QUESTIONS: usize = 2;
/// The checkpoints that an outcome lists, and the open questions that a session keeps.
const KEPT: usize = 20;
/// Stands for a question that shows an answer, wherever the answer must not be.
const HELD: &str = "Accept the answer that is held?";
const AGAIN: &str = "retry again repeat redo rerun yes y";
const NOT_AGAIN: &str = "skip no n done deny continue";

impl Run {
    /// Whether the model may put a question of its own.
    pub(super) fn may_ask(&self) -> bool {
        self.has_questions_left()
            && self.task().walk.is_none()
            && !matches!(self.phase, Phase::Inspecting)
    }

    pub(super) fn has_questions_left(&self) -> bool {
        let task = self.task();
        task.progress.questions < MAX_QUESTIONS
            && task.origin == Origin::User
            && !task.progress.is_looking_on
            && !self.is_past_first_item()
    }

    pub(super) fn on_models_question(&mut self, question: &str) -> Advance {
        let asked: BTreeSet<_> = text::terms(question).collect();
        let given: BTreeSet<_> = text::terms(&self.request).collect();
        let is_echo = asked.len() >= 3 && 5 * asked.intersection(&given).count() >= 3 * asked.len();
        if !self.may_ask() {
            self.search_again()
        } else if is_echo || question.is_empty() {
            self.progress().questions = MAX_QUESTIONS;
            self.journal.record(
                "",
                EventData::ReplyRefused { reason: "its question asks nothing new".into() },
            )
        } else {
            self.ask(question)
        }
    }

    pub(super) fn ask(&mut self, question: &str) -> Advance {
        self.progress().questions += 1;
        self.ensure_pass()?;
        self.journal.operation = Some(Operation::Clarify);
        self.raise(Checkpoint::question(Operation::Clarify, question), Asked::Question)
    }

    pub(super) fn ask_about_repeating(&mut self, chosen: Chosen) -> Advance {
        self.raise(
            Checkpoint::repetition(self.task().step.operation, &chosen.call),
            Asked::Repeat(chosen),
        )
    }

    pub(super) fn raise(&mut self, checkpoint: Checkpoint, asked: Asked) -> Advance {
        let raised = EventData::CheckpointRaised {
            request_id: checkpoint.request_id.clone(),
            question: if matches!(asked, Asked::Release(_)) {
                HELD.into()
            } else {
                checkpoint.question.clone()
            },
        };
        push_recent(&mut self.clarifications, Clarification { checkpoint, resolution: None }, KEPT);
        self.phase = Phase::Asking(asked);
        self.journal.record("", raised)
    }

    /// Whether the run ended at a checkpoint, which whoever saw its outcome has therefore been shown.
    pub fn has_asked(&self) -> bool {
        match self.standing() {
            Some((Status::Halted, _)) => {
                self.cso.preventive_halt_history.last().is_some_and(|halt| halt.oversight_required)
            }
            standing => matches!(standing, Some((Status::Waiting, _))),
        }
    }

    /// The open checkpoint's question, unless that shows a held answer.
    pub(super) fn open_question(&self) -> Option<String> {
        let open = self
            .open_checkpoint()
            .filter(|_| !matches!(self.phase, Phase::Asking(Asked::Release(_))));
        open.map(|open| open.question.clone())
    }

    /// The checkpoint that the run is waiting at.
    pub fn open_checkpoint(&self) -> Option<&Checkpoint> {
        let open = self.clarifications.last().filter(|_| matches!(self.phase, Phase::Asking(_)));
        open.map(|open| &open.checkpoint)
    }

    pub(super) fn on_resolution(&mut self, asked: Asked, resolution: Resolution) -> Advance {
        let Some(open) = self.clarifications.last_mut() else { return Ok(()) };
        open.resolution = Some(resolution.clone());
        if matches!(asked, Asked::Release(_)) && !resolution.is_fallback() {
            open.checkpoint.question = HELD.into();
        }
        let checkpoint = open.checkpoint.clone();
        let answer = resolution.given().map(|answer| text::shorten(answer, 2000));
        let resolved = EventData::CheckpointResolved {
            request_id: checkpoint.request_id.clone(),
            reviewer: resolution.reviewer.clone(),
            answer: answer.clone(),
        };
        self.journal.record("", resolved)?;
        let says = |words| {
            answer.as_ref().is_some_and(|answer| text::listed(words, &answer.to_lowercase()))
        };
        let start =
            |chosen, approved| Phase::Calling { calls: vec![chosen], approved, started: false };
        match asked {
            _ if resolution.action == Action::Abort => {
                return self.halt(
                    checkpoint.context.as_ref().map_or("", |call| call.tool.as_str()),
                    &Violation::UserAborted,
                );
            }
            Asked::Question => return self.on_answer(checkpoint, answer),
            Asked::Probe(probe) if resolution.approves() => {
                self.phase = Phase::Probing { probe, approved: true }
            }
            Asked::Probe(probe) => drop(self.leave_probe(*probe, None)),
            Asked::Approval(chosen, _) if resolution.approves() => self.phase = start(chosen, true),
            Asked::ApprovalOfAll(chosen, wanted) if resolution.approves() => {
                self.task_mut()
                    .walk
                    .iter_mut()
                    .for_each(|walk| walk.approve(&resolution.reviewer, wanted.concern));
                self.phase = start(chosen, true);
            }
            Asked::Approval(chosen, wanted) | Asked::ApprovalOfAll(chosen, wanted) => {
                let tool = chosen.call.tool.clone();
                // Nobody's refusal is not the user's, who may yet approve it.
                let unanswered = resolution.is_fallback().then(|| start(chosen, false));
                return self.halt_until(tool.as_str(), &wanted.into(), unanswered);
            }
            Asked::Release(held) => {
                let (draft, report, wanted) = *held;
                return match resolution.approves() {
                    true => self.deliver(draft, report),
                    false => self.withhold(
                        report,
                        &wanted.into(),
                        resolution.is_fallback().then_some(Phase::Verifying(draft)),
                    ),
                };
            }
            Asked::Repeat(chosen) if says(AGAIN) => {
                self.record_call(cut_off(&chosen));
                self.phase = start(chosen, true);
            }
            Asked::Repeat(chosen)
                if says(NOT_AGAIN)
                    || (resolution.action == Action::Skip && !resolution.is_fallback()) =>
            {
                return self.leave_unknown(&chosen);
            }
            Asked::Repeat(chosen) => {
                self.ask_about_repeating(chosen)?;
                self.progress().evasions += 1;
                if self.task().progress.evasions > MAX_QUESTIONS {
                    return self.pause(Status::Stopped, "unanswered", checkpoint.question);
                }
            }
        }
        Ok(())
    }

    fn on_answer(
        &mut self,
        Checkpoint { request_id, question, .. }: Checkpoint,
        answer: Option<String>,
    ) -> Advance {
        let is_the_step = self.task().step.operation == Operation::Clarify;
        let Some(answer) = answer else {
            self.progress().questions = MAX_QUESTIONS;
            self.leave_open(question);
            return self.integrate("clarify-skipped", is_the_step);
        };
        let statement =
            format!("You asked me \"{}\" and I said: {answer}", text::one_line(&question, 200));
        self.cso.establish(&statement, Provenance::User, request_id);
        self.findings.push(Finding::Said(statement));
        let task = self.task_mut();
        let is_one_path = mention::path(&answer).is_some_and(|path| path.text == answer);
        match reference::dangling(&task.step.clause).map(String::from) {
            Some(words) if is_one_path || answer.split_whitespace().count() <= 3 => {
                task.step.clause = task.step.clause.replacen(&words, &answer, 1);
                task.question.clone_from(&task.step.clause);
            }
            _ => {
                task.context =
                    format!("{} {}", task.context, text::one_line(&answer, 200)).trim_start().into()
            }
        }
        // The step may still have a gap, or may now be a loop.
        if task.stage == Stage::Resolved
            && task.context.is_empty()
            && task.progress.questions < MAX_QUESTIONS
        {
            task.stage = Stage::New;
        }
        self.integrate("clarified-by-user", is_the_step)
    }

    pub(super) fn leave_open(&mut self, question: String) {
        push_recent(&mut self.cso.open_questions, question, KEPT);
    }

    /// Goes on as if a change that was cut off had been made, since the user does not want it repeated.
    fn leave_unknown(&mut self, chosen: &Chosen) -> Advance {
        let Some(tool) = self.offered(&chosen.call).cloned() else {
            return self.halt(chosen.call.tool.as_str(), &Violation::UnknownCapability);
        };
        self.record_execution(&tool, cut_off(chosen))?;
        if self.task().walk.is_some() {
            return self.end_item(ItemEnding::Unknown);
        }
        self.findings.push(Finding::Said(format!(
            "{} was cut off, so it is not known whether it worked. I chose not to run it again.",
            tool.name()
        )));
        self.integrate("clarified-by-user", self.task().progress.queued.is_empty())
    }
}

pub(super) fn cut_off(chosen: &Chosen) -> CallRecord {
    CallRecord::new(
        chosen.call.clone(),
        CallStatus::Unknown,
        Some("it was cut off, and may have taken effect".into()),
    )
}

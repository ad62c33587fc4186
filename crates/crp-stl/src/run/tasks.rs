//! The plan as it grows, and the passage from one pass to the next.

use std::collections::{BTreeSet, VecDeque};

use crp_core::{
    CallRecord, CapabilityDescriptor, CapabilityId, Depth, EventData, PlanStep, State, ToolCall,
};
use crp_cso::Record;
use serde::{Deserialize, Serialize};

use super::{Advance, Phase, Run, trust::Exposure, walk::Walk};
use crate::{bearings::Errand, demand::Demand, each::Listed};

/// A longer list in the request is left out of the user's words wherever they are shown.
const LIST_SHOWN_BYTES: usize = 400;

/// A step of the plan.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Task {
    pub id: usize,
    /// As it is worded now: with references resolved, or for one item of a list.
    pub step: PlanStep,
    /// As it was first worded.
    pub title: String,
    /// What its results are read for.
    pub question: String,
    /// Earlier words that say what it is about.
    pub context: String,
    pub origin: Origin,
    pub stage: Stage,
    /// Whether it was several steps that want the same tool.
    pub is_joined: bool,
    /// The call for its first pass, if that needs no model.
    pub errand: Option<(CapabilityDescriptor, ToolCall)>,
    /// Its call, while that waits to start beside those of the next steps.
    pub parked: Option<ToolCall>,
    pub walk: Option<Box<Walk>>,
    pub progress: Progress,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Origin {
    User,
    /// The next step cannot do without it.
    Prerequisite,
    /// It may help the next step, and may fail.
    Hunch,
    /// A result led to it, and its own result may lead on. It may fail.
    Lead,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Stage {
    New,
    /// Its references are resolved.
    Resolved,
    /// The steps that it needs first are in the plan.
    Planned,
    Ready,
    Done,
}

/// How a step has gone. Each count has a limit, so every run ends.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(super) struct Progress {
    pub offered: Vec<CapabilityDescriptor>,
    pub passed_over: BTreeSet<CapabilityId>,
    pub exposure: Exposure,
    /// The calls that have passed the gate.
    pub calls: u64,
    pub searches: usize,
    /// What the model last asked to have a tool found for.
    pub wanted: Option<String>,
    /// Calls that did not finish the step.
    pub attempts: usize,
    pub questions: usize,
    pub duplicates: u32,
    /// Answers about a change that was cut off which were neither yes nor no.
    pub evasions: usize,
    pub inquiries: usize,
    pub tried: Vec<CallRecord>,
    /// The calls of the same reply that have yet to run.
    pub queued: VecDeque<(CapabilityDescriptor, ToolCall)>,
    /// Whether a reply had more than one call.
    pub is_several: bool,
    /// Whether a changing call was not believed. Words must not then stand in for it.
    pub has_declined_a_change: bool,
    pub has_result: bool,
    /// Its latest decision, which another would supersede.
    pub decision: Option<String>,
    /// What went wrong with the last call, for the model and the user.
    pub setback: Option<String>,
    /// Why a result was not enough, for the model.
    pub hint: Option<String>,
    /// Whether it has a result, and wants another tool only if that is a close match.
    pub is_looking_on: bool,
    /// Whether a step was added to find a value that the model made up, or to make a folder.
    pub has_looked: bool,
    pub has_made_folder: bool,
    /// Why each reply since the last usable one was refused.
    pub refusals: Vec<String>,
    /// An answer and how many of its values are unsupported, kept in case the next is no better.
    pub draft: Option<(String, usize)>,
    /// The text that is being written.
    pub text: Option<crp_context::Continuation>,
}

impl Task {
    pub(super) fn new(id: usize, step: PlanStep, origin: Origin) -> Self {
        Self {
            id,
            title: step.clause.clone(),
            question: step.clause.clone(),
            step,
            context: String::new(),
            origin,
            stage: if origin == Origin::User { Stage::New } else { Stage::Ready },
            is_joined: false,
            errand: None,
            parked: None,
            walk: None,
            progress: Progress::default(),
        }
    }

    /// A step of the user's. A list in it goes to `records`, and a long one is cut from `request`.
    pub(super) fn asked(
        id: usize,
        mut step: PlanStep,
        request: &mut String,
        records: &mut Vec<Record>,
    ) -> Self {
        let Some(Listed { shape, items, span, is_certain }) = Listed::of(&step.clause) else {
            return Self::new(id, step, Origin::User);
        };
        let is_long = span.len() > LIST_SHOWN_BYTES;
        if is_long {
            let stand_in = format!("(a list of {})", items.len());
            *request = request.replacen(&step.clause[span.clone()], &stand_in, 1);
            step.clause.replace_range(span, &stand_in);
        }
        let walk = Walk::over(shape, items, is_certain || is_long, is_long, records);
        Self { walk: Some(walk.into()), stage: Stage::Ready, ..Self::new(id, step, Origin::User) }
    }

    pub(super) fn is_pending(&self) -> bool {
        self.stage != Stage::Done
    }

    /// Whether it is a step of the user's, and not over a list.
    pub(super) fn is_plain(&self) -> bool {
        self.origin == Origin::User && self.walk.is_none()
    }

    /// Whether it is plain, and has made no call yet.
    pub(super) fn is_fresh(&self) -> bool {
        self.is_plain() && self.progress.tried.is_empty()
    }

    pub(super) fn is_optional(&self) -> bool {
        matches!(self.origin, Origin::Hunch | Origin::Lead)
    }
}

impl Run {
    /// The task in hand, or the last one once all are done.
    pub(super) fn task(&self) -> &Task {
        &self.tasks[self.at]
    }

    pub(super) fn task_mut(&mut self) -> &mut Task {
        &mut self.tasks[self.at]
    }

    pub(super) fn progress(&mut self) -> &mut Progress {
        &mut self.task_mut().progress
    }

    pub(super) fn demand(&self) -> Demand<'_> {
        Demand(&self.task().step)
    }

    /// The step's words with those that it leans on, for finding tools, tables and paths.
    pub(super) fn cue(&self) -> String {
        let task = self.task();
        format!("{} {}", task.step.clause, task.context).trim_end().into()
    }

    pub(super) fn pending(&self) -> usize {
        self.tasks.iter().filter(|task| task.is_pending()).count()
    }

    pub(super) fn take_in_hand(&mut self, id: usize) {
        self.at = self.tasks.iter().position(|task| task.id == id).unwrap_or(self.at);
        (self.journal.operation, self.journal.operation_index) =
            (Some(self.task().step.operation), self.at);
    }

    /// Whether the plan's depth allows another step that the user did not ask for. Running out
    /// deepens the plan, at most twice and as far as the settings allow.
    pub(super) fn may_follow_a_lead(&mut self) -> bool {
        const DEPTHS: [(Depth, usize); 5] =
            [(Depth::D1, 1), (Depth::D2, 2), (Depth::D3, 4), (Depth::D4, 8), (Depth::D5, 16)];
        let count = |origin| self.tasks.iter().filter(|task| task.origin == origin).count();
        let per_step = count(Origin::Lead) / count(Origin::User);
        let reachable = DEPTHS.iter().skip(self.depth_proposed as usize).take(3);
        let mut enough = reachable.filter(|&&(depth, leads)| {
            per_step < leads && (self.depth..=self.settings.depth).contains(&depth)
        });
        enough.next().map(|&(depth, _)| self.depth = depth).is_some()
    }

    /// Adds a step for the question in hand: a lead after the task in hand, anything else before.
    pub(super) fn add(&mut self, errand: Errand, origin: Origin) -> Advance<&mut Task> {
        let index = self.at + usize::from(origin == Origin::Lead);
        let task = Task {
            question: self.task().question.clone(),
            errand: errand.call,
            ..Task::new(self.tasks.len(), errand.step.clone(), origin)
        };
        self.tasks.insert(index, task);
        self.at += usize::from(origin != Origin::Lead);
        self.update_goal();
        self.journal.record("", EventData::PlanGrew { step: errand.step, index })?;
        Ok(&mut self.tasks[index])
    }

    /// Begins a pass over the task in hand.
    pub(super) fn position(&mut self) -> Advance {
        self.close_pass()?;
        self.take_in_hand(self.task().id);
        self.progress().refusals.clear();
        let clause = self.task().step.clause.clone();
        self.journal.record("", EventData::OperationPositioned { clause })
    }

    /// Closes a pass in which nothing ran, if one is open.
    pub(super) fn close_pass(&mut self) -> Advance {
        if self.journal.state() == State::OperationPositioned {
            self.integrate("selection-only", false)?;
        }
        Ok(())
    }

    pub(super) fn ensure_pass(&mut self) -> Advance {
        match self.journal.state() {
            State::IntentClassified | State::Integrated => self.position(),
            _ => Ok(()),
        }
    }

    /// Closes a pass with the protocol's `verdict`, and with it the task if that is `done`.
    pub(super) fn integrate(&mut self, verdict: &str, done: bool) -> Advance {
        self.ensure_pass()?;
        self.journal.record(verdict, EventData::OperationVerified)?;
        if done {
            let task = self.task_mut();
            (task.stage, task.progress) = (Stage::Done, Progress::default());
        }
        self.update_goal();
        self.phase = Phase::Preparing;
        let goal = &self.cso.goal_state;
        self.journal.record(
            "",
            EventData::Integrated {
                completion: goal.completion,
                remaining: goal.remaining.clone(),
            },
        )
    }

    pub(super) fn update_goal(&mut self) {
        let (pending, done): (Vec<_>, Vec<_>) =
            self.tasks.iter().partition(|task| task.is_pending());
        let begun: f64 =
            pending.iter().filter_map(|task| Some(task.walk.as_ref()?.share_done())).sum();
        self.cso.completed_operations = done.iter().map(|task| task.step.operation).collect();
        self.cso.pending_operations = pending.iter().map(|task| task.step.operation).collect();
        self.cso.goal_state.remaining = pending.iter().map(|task| task.title.clone()).collect();
        self.cso.goal_state.completion = (done.len() as f64 + begun) / self.tasks.len() as f64;
    }
}

//! One request, from its plan to its outcome.
//!
//! This file has the run's interface and its passage from step to step. Each part of a step has a
//! module: `orienting`, then `framing` (with `offering` and `recall`), then `calling` (with
//! `asking`) or `writing`.

mod asking;
mod calling;
mod framing;
mod offering;
mod orienting;
mod recall;
mod writing;

use std::collections::BTreeSet;

use crp_core::{
    CapabilityDescriptor, CapabilityId, CapabilityProfile, Event, EventData, Grounding, Halt,
    ModelReply, ModelRequest, PlanStep, SessionId, ToolCall, ToolError, ToolOutput, Violation,
    chain::sha256_hex, limits::MAX_REQUEST_BYTES,
};
use crp_cso::{Cso, ScratchBuffer};
use crp_policy::{AuthorizedCall, Checkpoint, CheckpointReason, Gate, Resolution};
use crp_tcf::{Query, Selection};
use serde::{Deserialize, Serialize};

use crate::{
    CallRecord, Clarification, Desk, OperationFrame, Outcome, Plan, Status,
    bearings::{Bearings, Probe},
    demand::Demand,
    grounding::Check,
    journal::{IllegalTransition, Journal},
};

/// The least room that a frame needs beside the user's words.
const MIN_FRAME_TOKENS: usize = 256;
const MAX_STEPS: usize = 200;

/// One request in progress.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Run {
    session: SessionId,
    request: String,
    plan: Plan,
    frame_budget: usize,
    reply_tokens: usize,
    phase: Phase,
    step: Progress,
    journal: Journal,
    cso: Cso,
    scratch: ScratchBuffer,
    bearings: Bearings,
    findings: Vec<Finding>,
    /// The frame last shown to the model, and its size.
    frame: Option<(OperationFrame, usize)>,
    calls: Vec<CallRecord>,
    probes: Vec<CallRecord>,
    clarifications: Vec<Clarification>,
    frame_tokens_total: usize,
    frame_tokens_max: usize,
}

/// What a run is lent each time that it is advanced.
#[derive(Clone, Copy)]
#[non_exhaustive]
pub struct Environment<'a> {
    /// Checks every call.
    pub gate: &'a Gate,
    /// What is known about the servers.
    pub desk: &'a Desk,
    /// Counts tokens as the model does.
    pub count_tokens: &'a dyn Fn(&str) -> usize,
    /// Unix seconds.
    pub now: f64,
}

impl<'a> Environment<'a> {
    /// The environment at the time `now`.
    pub fn new(
        gate: &'a Gate,
        desk: &'a Desk,
        count_tokens: &'a dyn Fn(&str) -> usize,
        now: f64,
    ) -> Self {
        Self { gate, desk, count_tokens, now }
    }
}

/// What the driver must do next.
#[derive(Debug)]
pub enum Step {
    /// Pick tools, and feed [`Input::Selection`].
    Select(Query),
    /// Ask the model, and feed [`Input::Reply`].
    Generate(ModelRequest),
    /// Run a tool, and feed [`Input::Result`].
    Execute(AuthorizedCall),
    /// Ask a person, and feed [`Input::Resolution`]; or take the outcome, which is then `waiting`.
    Clarify(Checkpoint),
    /// Take the outcome.
    Finish,
}

/// What came of a [`Step`].
#[derive(Debug)]
#[non_exhaustive]
pub enum Input {
    /// The tools that were picked.
    Selection(Selection),
    /// The model's reply.
    Reply(ModelReply),
    /// The tool's result.
    Result(Result<ToolOutput, ToolError>),
    /// The person's response.
    Resolution(Resolution),
    /// The step could not be done, for this reason. The run fails.
    Failure(String),
    /// The caller has had enough. The run stops.
    Interruption,
}

/// The input does not answer the step that the run asked for.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[error("the run was not waiting for that input")]
pub struct OutOfTurn;

/// Why a request cannot be run.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum RequestError {
    /// There is nothing in it.
    #[error("the request is empty; say what you want done")]
    Empty,
    /// It is past [`MAX_REQUEST_BYTES`].
    #[error(
        "the request is too long: the limit is {MAX_REQUEST_BYTES} bytes; put long text in a file and name the file"
    )]
    TooLarge,
    /// It leaves no room in the model's window.
    #[error(
        "the request is too long: it has {tokens} tokens and this model's window has room for {room}; put long text in a file and name the file"
    )]
    TooLong {
        /// Tokens in the request.
        tokens: usize,
        /// The most that would fit.
        room: usize,
    },
    /// Its plan has no steps, or more than anyone would type.
    #[error("the request has {0} steps, and must have 1 to {MAX_STEPS}; split it up")]
    Steps(usize),
}

/// The checks on a request that need no model, so that they can come before one is loaded.
pub fn check_request(request: &str) -> Result<(), RequestError> {
    match request.trim().len() {
        0 => Err(RequestError::Empty),
        length if length > MAX_REQUEST_BYTES => Err(RequestError::TooLarge),
        _ => Ok(()),
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
enum Phase {
    /// Searching for the step's names, before tools are picked.
    Searching,
    Selecting,
    /// Looking at what the offered tools' servers hold.
    Surveying,
    Choosing,
    Writing,
    /// A call is at the gate, or past it and running.
    Calling {
        call: Call,
        approved: bool,
    },
    /// The last clarification is open. It is an approval if it has a call.
    Asking(Option<Call>),
    Ended(Ending),
}

#[derive(Debug, Clone, Serialize, Deserialize)]
enum Call {
    Chosen(ToolCall),
    Probe(Box<Probe>),
}

#[derive(Debug, Clone, Serialize, Deserialize)]
struct Ending {
    status: Status,
    text: String,
    /// Present if the text is an answer.
    check: Option<Check>,
}

/// How the step in hand has gone. Each count has a limit, so every run ends.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
struct Progress {
    offered: Vec<CapabilityDescriptor>,
    passed_over: BTreeSet<CapabilityId>,
    searches: usize,
    /// Calls that did not finish the step.
    attempts: usize,
    questions: usize,
    tried: Vec<ToolCall>,
    has_result: bool,
    /// What went wrong with the last call, for the model and the user.
    setback: Option<String>,

    /// Why each reply since the last usable one was refused.
    refusals: Vec<String>,
    /// An answer with unsupported values, kept in case the next is no better.
    draft: Option<(String, Check)>,
}

/// Something that later steps and the answer may draw on.
#[derive(Debug, Clone, Serialize, Deserialize)]
enum Finding {
    Result {
        scratch_id: String,
        fact_id: Option<String>,
        /// Whether the call made a change that the step asked for.
        changed: bool,
    },
    /// What the user answered.
    Said(String),
    /// What the model wrote in an earlier step. It is not evidence.
    Written(String),
}

/// An illegal transition is a fault in this crate. It fails the run rather than the process.
type Advance<T = ()> = Result<T, IllegalTransition>;

impl Run {
    /// Starts `plan` for a model whose window holds `window` tokens.
    pub fn new(
        session: SessionId,
        request: &str,
        plan: Plan,
        profile: CapabilityProfile,
        window: usize,
        env: &Environment<'_>,
    ) -> Result<Self, RequestError> {
        check_request(request)?;
        if !(1..=MAX_STEPS).contains(&plan.steps.len()) {
            return Err(RequestError::Steps(plan.steps.len()));
        }
        let request = request.trim();
        let reply_tokens = (profile.frame_tokens() / 2).min(window / 4);
        let (tokens, room) =
            ((env.count_tokens)(request), (window - reply_tokens).saturating_sub(MIN_FRAME_TOKENS));
        if tokens > room {
            return Err(RequestError::TooLong { tokens, room });
        }
        let mut cso = Cso::new(request, profile, env.now);
        cso.operation_plan_hash =
            format!("sha256:{}", sha256_hex(&serde_json::json!(plan.steps).to_string()));
        let mut run = Self {
            session,
            request: request.into(),
            frame_budget: (tokens + profile.frame_tokens()).min(window - reply_tokens),
            reply_tokens,
            phase: Phase::Searching,
            step: Progress::default(),
            journal: Journal::new(
                EventData::IntentClassified { plan: plan.steps.clone(), depth: plan.depth },
                env.now,
            ),
            plan,
            cso,
            scratch: ScratchBuffer::default(),
            bearings: Bearings::default(),
            findings: Vec::new(),
            frame: None,
            calls: Vec::new(),
            probes: Vec::new(),
            clarifications: Vec::new(),
            frame_tokens_total: 0,
            frame_tokens_max: 0,
        };
        run.update_goal();
        let started = run.position();
        run.settle(started);
        Ok(run)
    }

    /// What the driver must do next.
    pub fn next(&mut self, env: &Environment<'_>) -> Step {
        self.journal.now = env.now;
        loop {
            let step = match self.phase.clone() {
                Phase::Searching | Phase::Surveying => self.orient(env).map(|()| None),
                Phase::Selecting => Ok(Some(Step::Select(self.query(env)))),
                Phase::Choosing | Phase::Writing => self.prompt(env),
                Phase::Calling { call, approved } => self.pass_gate(call, approved, env),
                Phase::Asking(_) => Ok(Some(
                    self.clarifications
                        .last()
                        .map_or(Step::Finish, |open| Step::Clarify(open.checkpoint.clone())),
                )),
                Phase::Ended(_) => Ok(Some(Step::Finish)),
            };
            if let Some(step) = self.settle(step).flatten() {
                return step;
            }
        }
    }

    /// Takes what came of the last step.
    pub fn feed(&mut self, input: Input, env: &Environment<'_>) -> Result<(), OutOfTurn> {
        self.journal.now = env.now;
        let fed = match (self.phase.clone(), input) {
            (Phase::Ended(_), _) => return Err(OutOfTurn),
            (_, Input::Failure(message)) => self.end(Status::Failed, "failed", message),
            (phase, Input::Interruption) => self.on_interruption(phase),
            (Phase::Selecting, Input::Selection(selection)) => self.on_selection(selection),
            (Phase::Choosing, Input::Reply(reply)) => {
                self.count(&reply).and_then(|()| self.on_choice(&reply, env))
            }
            (Phase::Writing, Input::Reply(reply)) => {
                self.count(&reply).and_then(|()| self.on_text(&reply))
            }
            (Phase::Calling { call: Call::Chosen(call), .. }, Input::Result(result)) => {
                self.on_result(call, result)
            }
            (Phase::Calling { call: Call::Probe(probe), .. }, Input::Result(result)) => {
                self.on_probe_result(*probe, result)
            }
            (Phase::Asking(call), Input::Resolution(resolution)) => {
                self.on_resolution(call, resolution)
            }
            _ => return Err(OutOfTurn),
        };
        self.settle(fed);
        Ok(())
    }

    /// The events since this was last called.
    pub fn take_events(&mut self) -> Vec<Event> {
        self.journal.take_events()
    }

    /// The most tokens in any frame: the user's words and the profile's allowance, within the window.
    pub fn frame_budget(&self) -> usize {
        self.frame_budget
    }

    /// The frame last shown to the model.
    pub fn frame(&self) -> Option<&OperationFrame> {
        self.frame.as_ref().map(|(frame, _)| frame)
    }

    /// The outcome as things stand.
    pub fn into_outcome(mut self) -> Outcome {
        let Ending { status, text, check } = match (self.phase, self.clarifications.last()) {
            (Phase::Ended(ending), _) => ending,
            (Phase::Asking(_), Some(open)) => {
                if open.checkpoint.reason == CheckpointReason::MissingInformation {
                    self.cso.open_questions.push(open.checkpoint.question.clone());
                }
                Ending {
                    status: Status::Waiting,
                    text: open.checkpoint.question.clone(),
                    check: None,
                }
            }
            _ => Ending {
                status: Status::Stopped,
                text: "The run was not finished.".into(),
                check: None,
            },
        };
        (self.cso.operation_state, self.cso.operation_type) =
            (self.journal.state(), self.journal.operation);
        Outcome {
            session_id: self.session,
            status,
            text,
            continuation_windows: usize::from(check.is_some()),
            grounding: check.as_ref().map_or(Grounding::Unverifiable, |check| check.grounding),
            unsupported: check.map(|check| check.unsupported).unwrap_or_default(),
            operations: self.plan.steps.iter().map(|step| step.operation).collect(),
            depth: self.plan.depth,
            calls: self.calls,
            bearings: self.probes,
            clarifications: self.clarifications,
            observation_count: self.cso.tool_observations.len(),
            frame_tokens_total: self.frame_tokens_total,
            frame_tokens_max: self.frame_tokens_max,
            halted: status == Status::Halted,
            halt: self.cso.preventive_halt_history.last().cloned(),
            cso: self.cso,
        }
    }

    /// How many steps are done. Once all are, only the closing answer is left.
    fn steps_done(&self) -> usize {
        self.cso.completed_operations.len()
    }

    /// The step in hand, or the last one once all are done.
    fn current(&self) -> &PlanStep {
        &self.plan.steps[self.steps_done().min(self.plan.steps.len() - 1)]
    }

    fn demand(&self) -> Demand<'_> {
        Demand(self.current())
    }

    /// Begins a pass over the step in hand.
    fn position(&mut self) -> Advance {
        let PlanStep { operation, clause } = self.current().clone();
        (self.journal.operation, self.journal.operation_index) =
            (Some(operation), self.steps_done());
        self.step.refusals.clear();
        self.step.offered.clear();
        self.phase = if operation == crp_core::Operation::Clarify {
            Phase::Writing
        } else {
            Phase::Searching
        };
        self.journal.record("", EventData::OperationPositioned { clause })
    }

    /// Closes a pass with the protocol's `verdict`. If the step is `done`, the next is in hand.
    fn integrate(&mut self, verdict: &str, done: bool) -> Advance {
        self.journal.record(verdict, EventData::OperationVerified)?;
        if done {
            self.cso.completed_operations.push(self.current().operation);
            self.step = Progress::default();
            self.update_goal();
        }
        let goal = &self.cso.goal_state;
        self.journal.record(
            "",
            EventData::Integrated {
                completion: goal.completion,
                remaining: goal.remaining.clone(),
            },
        )
    }

    /// Goes on after a pass: to another, or to the closing answer.
    fn go_on(&mut self) -> Advance {
        if self.steps_done() < self.plan.steps.len() {
            return self.position();
        }
        self.phase = Phase::Writing;
        Ok(())
    }

    fn update_goal(&mut self) {
        let remaining = &self.plan.steps[self.steps_done()..];
        self.cso.pending_operations = remaining.iter().map(|step| step.operation).collect();
        self.cso.goal_state.remaining = remaining.iter().map(|step| step.clause.clone()).collect();
        self.cso.goal_state.completion = self.steps_done() as f64 / self.plan.steps.len() as f64;
    }

    fn on_interruption(&mut self, phase: Phase) -> Advance {
        if let Phase::Calling { call: Call::Chosen(ToolCall { tool, arguments }), .. } = phase {
            let error = Some("it was interrupted, and may have taken effect".into());
            self.calls.push(CallRecord {
                tool,
                arguments,
                status: crp_core::CallStatus::Error,
                error,
            });
        }
        self.end(Status::Stopped, "interrupted", "The run was interrupted.".into())
    }

    fn halt(&mut self, tool: &str, violation: &Violation) -> Advance {
        let halt = Halt::new(
            &self.session,
            self.journal.state(),
            self.current().operation,
            tool,
            violation,
        );
        self.cso.preventive_halt_history.push(halt);
        self.end(Status::Halted, &violation.to_string(), violation.explain(tool))
    }

    /// Ends the run without an answer.
    fn end(&mut self, status: Status, reason: &str, message: String) -> Advance {
        self.phase = Phase::Ended(Ending { status, text: message.clone(), check: None });
        self.journal.record(reason, EventData::Halted { message })
    }

    fn settle<T>(&mut self, advanced: Advance<T>) -> Option<T> {
        // If even the halt is illegal, the run is already in a final state.
        advanced
            .map_err(|illegal| self.end(Status::Failed, "illegal_transition", illegal.to_string()))
            .ok()
    }
}

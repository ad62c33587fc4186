//! One request, from its plan to its outcome.
//!
//! This file has the run's state and its interface. A step goes through the modules in this order:
//!
//! 1. `sorting`, once, and then `preparing` and `recall`;
//! 2. `selecting` and `orienting`, then `framing` with `offering` and `compiling`;
//! 3. `choosing` (with `several`, `fitting`, `mending`, `completing` and `vetting`), `calling` and `results`, or
//!    else `writing`;
//! 4. `following`, which decides what a result leads to, and `inspecting`;
//! 5. once every step is done, `verifying`.
//!
//! `walking`, `item_calls` and `item_results` repeat that over a list. `tasks`, `walk` and
//! `findings` are state; `asking` has the checkpoints; `trust` keeps results from giving orders;
//! `modes` and `reacting` give the plan other shapes; `polling` tells waiting from repeating.
//! `ending` stops a run, `reporting` says what came of it, and `resuming` takes it up again.
//! `handing` gives calls to a caller that runs its own tools, and `adopting` takes in its history.

mod adopting;
mod asking;
mod calling;
mod choosing;
mod compiling;
mod completing;
mod ending;
mod findings;
mod fitting;
mod following;
mod framing;
mod handing;
mod inspecting;
mod item_calls;
mod item_results;
mod mending;
mod modes;
mod offering;
mod orienting;
mod polling;
mod preparing;
mod reacting;
mod recall;
mod reporting;
mod results;
mod resuming;
mod selecting;
mod several;
mod sorting;
mod tasks;
mod trust;
mod verifying;
mod vetting;
mod walk;
mod walking;
mod writing;

use crp_core::{
    CallRecord, CapabilityId, Depth, Event, EventData, PlanStep, SessionId, ToolCall, ToolError,
    ToolOutput, chain::text_hash,
};
use crp_cso::{Cso, Inquiry, Record};
use crp_dpe::Report;
use crp_policy::{Allowance, Approval};
use serde::{Deserialize, Serialize};

use self::{ending::Ending, findings::Finding, tasks::Task, verifying::Draft};
use crate::{
    Clarification, Environment, Input, Lookup, OperationFrame, OutOfTurn, PendingCall, Plan,
    RequestError, Settings, Status, Step, Warning,
    bearings::{Bearings, Probe},
    check_request,
    interface::MAX_STEPS,
    journal::{IllegalTransition, Journal},
    lookup::Supply,
};

/// The least room that a frame needs beside the user's words.
const MIN_FRAME_TOKENS: usize = 256;

/// One request in progress.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Run {
    session: SessionId,
    /// With its references resolved, and a long list left out.
    request: String,
    settings: Settings,
    depth_proposed: Depth,
    depth: Depth,
    frame_budget: usize,
    reply_tokens: usize,
    tasks: Vec<Task>,
    /// The user's own steps, where the mode has put others in their place.
    asked: Vec<PlanStep>,
    /// The index of the task in hand.
    at: usize,
    phase: Phase,
    journal: Journal,
    /// Its lists are empty between steps: their entries go to the session.
    cso: Cso,
    records: Vec<Record>,
    bearings: Bearings,
    findings: Vec<Finding>,
    /// The frame last shown to the model, and the size of the last prompt.
    frame: Option<OperationFrame>,
    frame_tokens: usize,
    watched: Vec<polling::Watched>,
    /// The answer that has passed the model's own check.
    reviewed: Option<String>,
    tools_run: Vec<CapabilityId>,
    /// The latest calls that succeeded, outside lists.
    made: Vec<ToolCall>,
    probes: Vec<CallRecord>,
    clarifications: Vec<Clarification>,
    totals: Totals,
    allowance: Allowance,
    /// For a sub-agent, the user's words for the step that it serves.
    mandate: Option<String>,
    /// The caller's standing instructions, as frames show them.
    instructions: String,
    /// Whether the session has turns or results from the caller's own history.
    has_history: bool,
    /// The calls that the caller is running.
    handed: Vec<PendingCall>,
    /// Results that came back ahead of their call's turn. If they are lost, the calls are made again.
    #[serde(skip)]
    returned: Vec<(ToolCall, Result<ToolOutput, ToolError>)>,
    warnings: Vec<Warning>,
    /// Of the answer, once that has been given or withheld.
    analysis: Option<Box<Report>>,
}

#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
struct Totals {
    calls: u64,
    observations: u64,
    /// Calls and written steps since the run was last started.
    iterations: u64,
    /// The windows that the latest text took, and why it ended.
    windows: usize,
    stop: Option<crp_context::Stop>,
    frame_tokens: usize,
    largest_frame: usize,
    /// The times that the answer was written again.
    revisions: u32,
    /// Results that seemed to hold instructions.
    injections: u64,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
enum Phase {
    /// Finding which steps want the same tool.
    Sorting(sorting::Labels),
    /// The model is to write the plan.
    Planning,
    /// Between passes.
    Preparing,
    Consulting(Consultation),
    /// Searching for the step's names, before tools are picked.
    Searching,
    Selecting,
    /// Looking at what the offered tools' servers hold.
    Surveying,
    Probing {
        probe: Box<Probe>,
        approved: bool,
    },
    Choosing,
    /// The model may search or compute over a result that it was shown only part of.
    Inspecting,
    Writing,
    /// The model is to check its answer.
    Reviewing(Draft),
    Verifying(Draft),
    /// Calls are at the gate, or `started`.
    Calling {
        calls: Vec<Chosen>,
        approved: bool,
        started: bool,
    },
    /// The last clarification is open.
    Asking(Asked),
    Ended(Box<Ending>),
}

#[derive(Debug, Clone, Serialize, Deserialize)]
enum Consultation {
    Recall,
    Inspect(Box<Inquiry>),
    List,
    Items,
    Gather,
    /// The reports that follow this text in the answer.
    Reports(Option<String>),
}

/// A call, and the id of the task that it is for.
#[derive(Debug, Clone, Serialize, Deserialize)]
struct Chosen {
    task: usize,
    call: ToolCall,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
enum Asked {
    Question,
    Approval(Chosen, Approval),
    /// One approval for a learnt mapping, over the rest of a list.
    ApprovalOfAll(Chosen, Approval),
    /// Whether a risky answer may be given.
    Release(Box<(Draft, Report, Approval)>),
    Probe(Box<Probe>),
    /// Whether to repeat a change that was cut off.
    Repeat(Chosen),
}

/// An illegal transition is a fault in this crate. It fails the run rather than the process.
type Advance<T = ()> = Result<T, IllegalTransition>;

impl Run {
    /// Starts `plan`, as the turn after `prior` if there is one.
    pub fn new(
        session: SessionId,
        request: &str,
        plan: Plan,
        settings: Settings,
        prior: Option<&Cso>,
        env: &Environment<'_>,
    ) -> Result<Self, RequestError> {
        check_request(request)?;
        if !(1..=MAX_STEPS).contains(&plan.steps.len()) {
            return Err(RequestError::Steps(plan.steps.len()));
        }
        let (mut request, mut records) = (request.trim().to_owned(), Vec::new());
        let (whole, asked) = modes::shape(settings.mode, &request, &plan.steps).unzip();
        let own = || {
            let steps = plan.steps.into_iter().enumerate();
            steps.map(|(id, step)| Task::asked(id, step, &mut request, &mut records)).collect()
        };
        let tasks: Vec<_> = whole.map_or_else(own, |whole| vec![whole]);

        let Settings { profile, window, .. } = settings;
        let reply_tokens = settings
            .max_output_tokens
            .map_or((profile.frame_tokens() / 2).min(window / 4), |most| most.min(window / 2));
        let (tokens, room) = (
            (env.count_tokens)(&request),
            (window - reply_tokens).saturating_sub(MIN_FRAME_TOKENS),
        );
        if tokens > room {
            return Err(RequestError::TooLong { tokens, room });
        }
        let mut cso = Cso::new(&request, profile, env.now);
        prior.inspect(|prior| cso.follow(prior));
        let steps: Vec<_> = tasks.iter().map(|task| task.step.clone()).collect();
        cso.operation_plan_hash = text_hash(&serde_json::json!(steps).to_string());
        let depth = plan.depth.min(settings.depth);
        let mut run = Self {
            session,
            request,
            settings,
            depth_proposed: depth,
            depth,
            frame_budget: (tokens + profile.frame_tokens()).min(window - reply_tokens),
            reply_tokens,
            phase: match settings.mode {
                crp_core::ExecutionMode::PlannerActor => Phase::Planning,
                _ if tasks.len() > 1 => Phase::Sorting(Vec::new()),
                _ => Phase::Preparing,
            },
            tasks,
            asked: asked.unwrap_or_default(),
            at: 0,
            journal: Journal::new(EventData::IntentClassified { plan: steps, depth }, env.now),
            cso,
            records,
            bearings: Bearings::default(),
            findings: Vec::new(),
            frame: None,
            frame_tokens: 0,
            watched: Vec::new(),
            reviewed: None,
            tools_run: Vec::new(),
            made: Vec::new(),
            probes: Vec::new(),
            clarifications: Vec::new(),
            totals: Totals::default(),
            allowance: Allowance::default(),
            mandate: None,
            instructions: String::new(),
            has_history: false,
            handed: Vec::new(),
            returned: Vec::new(),
            warnings: Vec::new(),
            analysis: None,
        };
        run.note_statements(&run.request.clone());
        run.update_goal();
        Ok(run)
    }

    /// What the driver must do next. It stores the run, its records and its events first.
    pub fn next(&mut self, env: &Environment<'_>) -> Step {
        self.journal.now = env.now;
        loop {
            let barred = env.gate.check_budget(self.allowance.budget).err();
            let step = match self.phase.clone() {
                Phase::Ended(_) => Ok(Some(Step::Finish)),
                _ if !self.handed.is_empty() => Ok(Some(Step::Finish)),
                _ if let Some(breach) = barred => self.halt_until("", &breach, None).map(|()| None),
                Phase::Verifying(draft) => self.verify(draft, env).map(|()| None),
                Phase::Sorting(labels) => Ok(Some(Step::Select(self.sorting_query(&labels)))),
                Phase::Planning | Phase::Reviewing(_) => self.consult_model(env),
                Phase::Preparing => self.prepare(env).map(|()| None),
                Phase::Consulting(about) => Ok(Some(Step::Consult(Lookup(self.need(about))))),
                Phase::Searching | Phase::Surveying => self.orient(env).map(|()| None),
                Phase::Selecting => Ok(Some(Step::Select(self.query(env)))),
                Phase::Probing { probe, approved } => self.pass_gate_to_look(probe, approved, env),
                Phase::Choosing | Phase::Inspecting | Phase::Writing => self.prompt(env),
                Phase::Calling { calls, approved, .. } => self.pass_gate(calls, approved, env),
                Phase::Asking(_) => {
                    Ok(Some(self.open_checkpoint().cloned().map_or(Step::Finish, Step::Clarify)))
                }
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
            (_, Input::Failure(message)) => self.pause(Status::Failed, "failed", message),
            (_, Input::Refusal(tool, breach)) => self.halt_until(tool.as_str(), &breach, None),
            (_, Input::Interruption) => {
                self.pause(Status::Stopped, "interrupted", "The run was interrupted.".into())
            }
            (_, Input::Timeout) => {
                self.pause(Status::Stopped, "timeout", "The run reached its time limit.".into())
            }
            (Phase::Sorting(labels), Input::Selection(selection)) => {
                self.on_sorted(labels, selection, env)
            }
            (Phase::Selecting, Input::Selection(selection)) => self.on_selection(selection, env),
            (Phase::Planning, Input::Reply(reply)) => {
                self.count(&reply).and_then(|()| self.on_plan(&reply))
            }
            (Phase::Reviewing(draft), Input::Reply(reply)) => {
                self.count(&reply).and_then(|()| self.on_review(draft, &reply))
            }
            (Phase::Choosing, Input::Reply(reply)) if self.is_reacting() => {
                self.count(&reply).and_then(|()| self.on_reaction(&reply, env))
            }
            (
                Phase::Planning
                | Phase::Reviewing(_)
                | Phase::Choosing
                | Phase::Inspecting
                | Phase::Writing,
                Input::BadReply(reply, fault),
            ) => self.count(&reply).and_then(|()| self.refuse_or_fail(fault.to_string())),
            (Phase::Choosing, Input::Reply(reply)) => {
                self.count(&reply).and_then(|()| self.on_choice(&reply, env))
            }
            (Phase::Inspecting, Input::Reply(reply)) => {
                self.count(&reply).and_then(|()| self.on_inquiry(&reply))
            }
            (Phase::Writing, Input::Reply(reply)) => {
                self.count(&reply).and_then(|()| self.on_text(&reply, env))
            }
            (Phase::Calling { calls, started: true, .. }, Input::Results(results))
                if calls.len() == results.len() =>
            {
                self.on_results(calls, results, env)
            }
            (Phase::Probing { probe, .. }, Input::Results(mut results)) if results.len() == 1 => {
                self.on_probe_result(*probe, results.remove(0), env)
            }
            (Phase::Consulting(about), Input::Found(found)) => match (about, found.0) {
                (Consultation::Recall, Supply::Recalled(recalled)) => {
                    self.on_recalled(recalled, env)
                }
                (Consultation::Inspect(_), Supply::Inspected(found)) => self.on_inspected(found),
                (Consultation::List, Supply::Listed(total)) => self.on_listed(total),
                (Consultation::Items, Supply::Items(page)) => self.on_page(page),
                (Consultation::Gather, Supply::Text(lines)) => self.on_gathered(lines),
                (Consultation::Reports(written), Supply::Text(reports)) => {
                    self.phase =
                        Phase::Verifying(Draft { written, reports: Some(reports), is_cut: false });
                    Ok(())
                }
                _ => return Err(OutOfTurn),
            },
            (Phase::Asking(asked), Input::Resolution(resolution)) => {
                self.on_resolution(asked, resolution)
            }
            _ => return Err(OutOfTurn),
        };
        self.settle(fed);
        Ok(())
    }

    /// What the session has used up.
    pub fn allowance(&self) -> &Allowance {
        &self.allowance
    }

    /// To carry over what an earlier turn, a parent or a sub-agent has used up.
    pub fn allowance_mut(&mut self) -> &mut Allowance {
        &mut self.allowance
    }

    /// Makes it a sub-agent's run, given its parent's [`mandate`](Self::mandate).
    pub fn serve(&mut self, mandate: String) {
        self.mandate = Some(mandate);
    }

    /// Adds an event of the driver's own. It may not be a transition.
    pub fn annotate(&mut self, data: EventData, now: f64) -> Result<(), OutOfTurn> {
        self.journal.now = now;
        data.enters()
            .is_none()
            .then(|| self.journal.record("", data).ok())
            .flatten()
            .ok_or(OutOfTurn)
    }

    /// The events since this was last called.
    pub fn take_events(&mut self) -> Vec<Event> {
        self.journal.take_events()
    }

    /// What the session must keep, since this was last called.
    pub fn take_records(&mut self) -> Vec<Record> {
        self.cso.take_records().chain(self.records.drain(..)).collect()
    }

    /// The most tokens in any frame: the user's words and the profile's allowance, within the window.
    pub fn frame_budget(&self) -> usize {
        self.frame_budget
    }

    /// The frame last shown to the model.
    pub fn frame(&self) -> Option<&OperationFrame> {
        self.frame.as_ref()
    }

    /// How many events it has made.
    pub fn events_total(&self) -> u64 {
        self.journal.length
    }

    fn settle<T>(&mut self, advanced: Advance<T>) -> Option<T> {
        // If even the halt is illegal, the run is already in a final state.
        advanced
            .map_err(|illegal| self.end(Status::Failed, "illegal_transition", illegal.to_string()))
            .ok()
    }
}

/// Adds to a list of which only the latest few are kept.
fn push_recent<T>(list: &mut Vec<T>, entry: T, most: usize) {
    list.push(entry);
    list.drain(..list.len().saturating_sub(most));
}

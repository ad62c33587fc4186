//! What a run is doing, and what it is waiting for.

use std::collections::VecDeque;

use crp_context::Continuation;
use crp_core::{CapabilityId, ToolCall};
use crp_cso::{Exchange, Item};
use crp_dpe::Report;
use crp_policy::Approval;
use serde::{Deserialize, Serialize};

use crate::{
    Status,
    agenda::Aim,
    batch::{Batch, List, Origin},
    frame::moves::Offer,
    lesson::Topic,
};

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) enum State {
    Starting(Start),
    /// Finding the next move of the step in hand.
    Working,
    Editing(Editing),
    /// Choosing a list's items, and writing their calls.
    Listing(Box<Each>),
    Acting(Box<Batch>),
    /// The last checkpoint is open.
    Asking {
        about: Asked,
        then: Box<State>,
    },
    Answering(Answer),
    Ended(Box<Ending>),
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(super) struct Start {
    /// Calls that the caller's history has for this request, and their results.
    pub adopted: Vec<(ToolCall, String)>,
    pub has_recalled: bool,
    pub has_planned: bool,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Editing {
    pub server: String,
    pub path: String,
    /// Whether all of it is to be written, and not edited.
    pub is_whole: bool,
    /// The model's edits, once it has written them.
    pub edits: Option<serde_json::Value>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Each {
    /// The id of the result that has the items.
    pub source: String,
    pub list: List,
    /// Whether the session has its items.
    pub is_listed: bool,
    pub page: VecDeque<Item>,
    pub selection: Selection,
    /// Whether the model writes each item's calls, and no pattern.
    pub is_one_by_one: bool,
    /// The label of the item before and the arguments for it, which keep the next alike.
    pub previous: Option<(String, serde_json::Value)>,
    pub origin: Origin,
}

/// Which of a result's rows are the items.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) enum Selection {
    All,
    /// The model has seen those before `next`.
    Choosing {
        next: u64,
        chosen: Vec<u64>,
    },
    Only(Vec<u64>),
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) enum Asked {
    Question,
    /// Whether a batch may run.
    Approval(Approval),
    /// Whether the runtime may make a look-up.
    Look(ToolCall),
    /// Whether to repeat a change that was cut off, and how often the reply was neither yes nor no.
    Repeat(usize),
    /// Whether a risky answer may be given.
    Release(Box<(Report, Approval)>),
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) enum Answer {
    /// With an earlier try and how many of its values are unsupported, in case the next is no better.
    Writing {
        text: Option<Box<Continuation>>,
        earlier: Option<(String, usize)>,
    },
    Written(Draft),
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(super) struct Draft {
    /// What the model wrote.
    pub written: String,
    /// What the items of lists gave, which follows that; `None` until it has been fetched.
    pub reports: Option<String>,
    /// Whether the writing ended before the text did.
    pub is_cut: bool,
    pub is_reviewed: bool,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Ending {
    pub status: Status,
    pub text: String,
    pub is_answer: bool,
    /// Of the answer, if that was given or withheld.
    pub analysis: Option<Report>,
    /// Where the run was, if it can go on from there.
    pub paused: Option<State>,
    /// The exchange before this run, which it needs again if it goes on.
    pub earlier: Option<Exchange>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) enum Awaiting {
    Tools,
    /// With the tokens in its frame.
    Reply(Decision, usize),
    Found(Consultation),
    /// The result of a look-up.
    Sight(ToolCall),
    /// The results of so many calls.
    Results(usize),
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) enum Decision {
    /// With the hash of its subject.
    Label(Topic, String),
    Guide(Question),
    /// With the table that a bare condition is for.
    Query(Aim, String),
    Moves(Offered),
    /// The one decision of its kind that the state has.
    OfState,
}

/// What a small model is asked, where the reply is more than a label.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) enum Question {
    Brief,
    /// The things that a question asks for.
    Parts,
    /// What to look up next.
    Seek,
    /// Which of these servers.
    Server(Vec<String>),
    /// Which of these tools, by their names.
    Tool(Vec<(String, CapabilityId)>),
    /// The statement for this tool.
    Select(CapabilityId),
    /// A calculation with the numbers in a text.
    Arithmetic,
    /// What a search is to go by.
    Search,
    /// Which optional arguments the user gives.
    Given,
    Condition,
    File,
    List,
    Range,
    ForUser,
}

/// What a frame let the model call.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(super) struct Offered {
    /// Each by the name that it was shown under.
    pub tools: Vec<(String, CapabilityId)>,
    pub moves: Vec<Offer>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) enum Consultation {
    Query(String, Aim),
    /// The results with these names, which a call refers to.
    References(Vec<String>),
    /// The items to show in this approval.
    Preview(Approval),
    /// The one thing of its kind that the state needs.
    OfState,
}

impl Answer {
    pub(super) const UNWRITTEN: Self = Self::Writing { text: None, earlier: None };
}

impl Each {
    /// For the items of `list` that have no calls yet.
    pub(super) fn of_the_rest(list: List) -> Self {
        let list = List { written: list.cursor, ..list };
        Self {
            source: String::new(),
            list,
            is_listed: true,
            page: [].into(),
            selection: Selection::All,
            is_one_by_one: true,
            previous: None,
            origin: Origin::Model,
        }
    }
}

impl Draft {
    pub(super) fn text(&self) -> String {
        format!("{}\n\n{}", self.written, self.reports.as_deref().unwrap_or_default()).trim().into()
    }
}

impl Ending {
    pub(super) fn new(status: Status, text: String) -> Self {
        Self { status, text, is_answer: false, analysis: None, paused: None, earlier: None }
    }
}

impl State {
    /// The list that it is going through.
    pub(super) fn list(&self) -> Option<&List> {
        match self {
            Self::Listing(each) => Some(&each.list),
            other => other.batch()?.list.as_ref(),
        }
    }

    /// The batch that it is on, or would go back to.
    pub(super) fn batch(&self) -> Option<&Batch> {
        match self {
            Self::Acting(batch) => Some(batch),
            Self::Asking { then, .. } => then.batch(),
            Self::Ended(ending) => ending.paused.as_ref()?.batch(),
            _ => None,
        }
    }
}

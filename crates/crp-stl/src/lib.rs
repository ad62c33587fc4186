//! The positioned loop (CRP-SPEC-031, 050): moves, frames and the operation state machine.
//!
//! A [`Run`] is a plain, serialisable value that does no I/O. A driver asks it for the next
//! [`Step`], stores its records, does the step, and feeds back an [`Input`]. Whatever the inputs:
//!
//! - only the model decides what the user's words mean, and no reply of its is edited;
//! - it takes only the protocol's transitions;
//! - a tool runs only through the gate, and the model can choose only one that its frame showed;
//! - a change is one that the user asked for or approved, and `complete` is set from the record;
//! - no answer is given without analysis and the gate's ruling;
//! - no frame is larger than [`Run::frame_budget`];
//! - its own size does not grow with the number of calls;
//! - no prompt names the protocol or shows a halt.

mod agenda;
mod batch;
mod bearings;
mod changes;
mod dispatch_choice;
mod edit;
mod few_shot;
mod findings;
mod frame;
mod goal;
mod interface;
mod inventory;
mod journal;
pub mod judging;
mod listing;
mod lookup;
mod outcome;
mod pasted;
mod pattern;
mod plan;
mod run;
mod sql;
mod stand_in;
mod transcript;

pub use crp_core as protocol;
pub use dispatch_choice::DispatchChoice;
pub use frame::{
    FrameCapability, FrameConstraints, GoalCompass, OperationFrame, ToolPositioningFrame,
};
pub use interface::{
    Environment, Input, LoopGuard, OutOfTurn, RequestError, Settings, Step, check_request,
};
pub use inventory::{Inventory, sql_effect};
pub use journal::{IllegalTransition, Journal};
pub use lookup::{Found, Lookup};
pub use outcome::{Clarification, Outcome, Status, Warning};
pub use plan::{Classifier, CueClassifier, Plan};
pub use run::Run;
pub use stand_in::stand_in;
pub use transcript::{FinishedCall, PendingCall, Transcript, TranscriptTurn};

#[cfg(doctest)]
#[doc = include_str!("../README.md")]
struct Readme;

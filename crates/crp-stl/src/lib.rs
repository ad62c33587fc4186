//! The positioned loop (CRP-SPEC-031, 050): plans, frames and the operation state machine.
//!
//! A [`Run`] is a plain, serialisable value that does no I/O. A driver asks it for the next
//! [`Step`], does that, and feeds back an [`Input`]. Whatever the inputs:
//!
//! - it takes only the protocol's transitions;
//! - the model can run only a tool that its frame showed, and only through the gate;
//! - no frame is larger than [`Run::frame_budget`];
//! - no prompt names the protocol or shows a halt.

mod bearings;
mod demand;
mod frame;
mod grounding;
mod journal;
mod outcome;
mod plan;
mod reply;
mod run;

pub use bearings::Desk;
pub use frame::{
    FrameCapability, FrameConstraints, GoalCompass, OperationFrame, ToolPositioningFrame,
};
pub use outcome::{CallRecord, Clarification, Outcome, Status};
pub use plan::{Classifier, CueClassifier, Plan};
pub use run::{Environment, Input, OutOfTurn, RequestError, Run, Step, check_request};

#[cfg(doctest)]
#[doc = include_str!("../README.md")]
struct Readme;

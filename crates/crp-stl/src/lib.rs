//! The positioned loop (CRP-SPEC-031, 050): plans, frames and the operation state machine.
//!
//! A [`Run`] is a plain, serialisable value that does no I/O. A driver asks it for the next
//! [`Step`], stores its records, does the step, and feeds back an [`Input`]. Whatever the inputs:
//!
//! - it takes only the protocol's transitions;
//! - a tool runs only through the gate, and the model can choose only one that its frame showed;
//! - nothing that a tool returns brings about a change that the user did not ask for or approve;
//! - no answer is given without analysis and the gate's ruling;
//! - no frame is larger than [`Run::frame_budget`];
//! - its own size does not grow with the number of calls;
//! - no prompt names the protocol or shows a halt.

mod bearings;
mod codes;
mod demand;
mod each;
mod frame;
mod interface;
mod journal;
mod lookup;
mod outcome;
mod plan;
mod question;
mod reference;
mod reply;
mod run;
mod transcript;
mod wish;

pub use bearings::Desk;
pub use crp_core as protocol;
pub use frame::{
    FrameCapability, FrameConstraints, GoalCompass, OperationFrame, ToolPositioningFrame,
};
pub use interface::{
    Environment, Input, LoopGuard, OutOfTurn, RequestError, Settings, Step, check_request,
};
pub use lookup::{Found, Lookup};
pub use outcome::{Clarification, Outcome, Status, Warning};
pub use plan::{Classifier, CueClassifier, Plan};
pub use run::Run;
pub use transcript::{FinishedCall, PendingCall, Transcript, TranscriptTurn};

#[cfg(doctest)]
#[doc = include_str!("../README.md")]
struct Readme;

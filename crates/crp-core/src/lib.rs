//! The vocabulary that every other crate shares: operations and states (CRP-SPEC-031, 050),
//! capability descriptors, events and their HMAC chain (CRP-SPEC-011), headers and limits, and
//! the [`Provider`], [`Tool`] and [`Embedder`] seams.
//!
//! Nothing here reads a file, a socket or the clock.

pub mod chain;
mod descriptor;
mod effect;
mod embedder;
mod event;
mod halt;
pub mod headers;
mod id;
pub mod limits;
pub mod mention;
mod operation;
mod profile;
mod provider;
mod selection;
mod state;
pub mod text;
mod tool;

pub use descriptor::{
    CapabilityDescriptor, CapabilityKind, CostProfile, DescriptorError, Metadata, SafetyClass,
};
pub use effect::Effect;
pub use embedder::{EmbedError, Embedder};
pub use event::{Event, EventData, Grounding};
pub use halt::{Halt, ProblematicFrame, Violation};
pub use id::{CapabilityId, SessionId, random_id};
pub use operation::{Depth, Operation, PlanStep};
pub use profile::CapabilityProfile;
pub use provider::{
    Contract, FinishReason, Message, ModelReply, ModelRequest, Provider, ProviderError, Role, Usage,
};
pub use selection::{Choice, ChoiceReason, Rejection, RejectionReason};
pub use state::State;
pub use tool::{CallRecord, CallStatus, FnTool, ServerInfo, Tool, ToolCall, ToolError, ToolOutput};

#[cfg(doctest)]
#[doc = include_str!("../README.md")]
struct Readme;

//! Lets a small model do real jobs with any number of tools. The runtime plans, shows the model
//! one step and a few tools at a time, checks each call before it runs, and signs what happened.
//!
//! ```no_run
//! # async fn example() -> Result<(), crp::Error> {
//! let mut tools = crp::Toolbox::new();
//! tools.add_folder("notes".as_ref())?;
//! let client = crp::Client::builder().toolbox(tools).build().await?;
//! let result = client.dispatch_positioned("When is the boiler serviced, according to house.md?").await?;
//! println!("{}", result.text);
//! # Ok(())
//! # }
//! ```
//!
//! This crate is the one async driver. In the loop, every decision is made by the [`stl::Run`] that it drives.

mod agent;
mod bookmark;
mod builder;
mod builtin;
mod catalogue;
mod chat;
mod client;
mod conversation;
mod dispatch;
mod error;
pub mod folders;
mod headers;
#[cfg(feature = "knowledge")]
pub mod knowledge;
#[cfg(feature = "http")]
mod model;
#[cfg(feature = "http")]
mod reporting;
mod result;
mod reviewer;
mod safety;
mod seat;
#[cfg(feature = "knowledge")]
mod task;
mod tokens;
mod toolbox;
mod trail;
mod worker;

pub use agent::SubAgent;
pub use async_trait::async_trait;
pub use builder::ClientBuilder;
pub use chat::{Chat, ChatResult};
pub use client::Client;
pub use conversation::Conversation;
#[cfg(feature = "knowledge")]
pub use crp_ckf::{self as ckf, Knowledge};
pub use crp_context::{self as context, ContextCompiler, TaskIntent};
pub use crp_core::{
    self as protocol, CapabilityDescriptor, CapabilityId, CapabilityProfile, Embedder, Entailer,
    Event, EventData, ExecutionMode, FnTool, Grounding, Operation, Provider, RiskLevel,
    SafetyBudget, SafetyClass, Tool, ToolCall, ToolError, ToolOutput,
};
pub use crp_cso::{self as cso, SessionStore, SqliteStore};
pub use crp_dpe as dpe;
pub use crp_governor::{self as governor, Governor};
#[cfg(feature = "local")]
pub use crp_local as local;
#[cfg(feature = "mcp")]
pub use crp_mcp as mcp;
pub use crp_policy::{self as policy, Checkpoint, Policy, Resolution, Terms};
#[cfg(feature = "http")]
pub use crp_providers as providers;
pub use crp_stl::{self as stl, Classifier, LoopGuard, Status, Transcript};
pub use crp_tcf::{self as tcf, CapabilityStore};
pub use dispatch::Dispatch;
pub use error::Error;
#[cfg(feature = "http")]
pub use model::Model;
pub use result::RunResult;
pub use reviewer::{ApproveAll, Later, Nobody, Reviewer};
#[cfg(feature = "knowledge")]
pub use task::{
    DispatchResult, InjectionMarker, QualityReport, SecurityFlags, Source, TaskDispatch, Telemetry,
};
pub use tokens::Sealed;
pub use toolbox::Toolbox;

#[cfg(doctest)]
#[doc = include_str!("../README.md")]
struct Readme;

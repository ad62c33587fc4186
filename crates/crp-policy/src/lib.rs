//! The gate that stands before every tool call (CRP-SPEC-050 §6.2, §10), the policy that it
//! applies (CRP-SPEC-006), and the checkpoints at which it asks a person.
//!
//! Only [`Gate::check`] makes an [`AuthorizedCall`], and that owns the arguments that were checked.

mod checkpoint;
mod gate;
mod policy;
pub mod schema;

pub use checkpoint::{Action, Checkpoint, CheckpointReason, Resolution};
pub use gate::{AuthorizedCall, Gate, Verdict};
pub use policy::{Policy, PolicyError};

#[cfg(doctest)]
#[doc = include_str!("../README.md")]
struct Readme;

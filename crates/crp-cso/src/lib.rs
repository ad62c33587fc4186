//! What a run knows, kept outside the model's window: the Cognitive State Object (CRP-SPEC-030),
//! tool observations (CRP-SPEC-050 §6.3) and the scratch buffer of raw results (CRP-SPEC-029).
//!
//! A fact is short. The whole result behind it stays in the scratch buffer, and a prompt gets an
//! [`excerpt`] of that.

mod excerpt;
mod observation;
mod scratch;
mod state;

pub use excerpt::{Excerpt, excerpt};
pub use observation::{Observation, ObservationProvenance};
pub use scratch::{ScratchBuffer, ScratchEntry};
pub use state::{Cso, Decision, Dependency, Fact, GoalMode, GoalState, Provenance};

#[cfg(doctest)]
#[doc = include_str!("../README.md")]
struct Readme;

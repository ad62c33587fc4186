//! What the caller gets.

use schemars::JsonSchema;
use serde::Serialize;

use crate::{Evidence, Fault, Outcome, Work};

/// The full result. Only its `evidence` is fit to pass on.
#[derive(Debug, Clone, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Execution {
    /// The evidence's outcome, or `failed` if that was `complete` and could not be reported.
    pub status: Outcome,
    /// What the rein said and did.
    #[serde(flatten)]
    pub work: Work,
    /// What was changed, however it ended, for `git apply`.
    pub patch: String,
    /// All that went wrong, in order.
    pub faults: Vec<Fault>,
    /// The compact record.
    pub evidence: Evidence,
}

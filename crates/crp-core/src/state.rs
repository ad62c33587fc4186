//! The states of a run and the edges between them (CRP-SPEC-050 §5).

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::{Display, VariantArray};

/// Where a run stands.
#[derive(
    Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema, Display, VariantArray,
)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
#[strum(serialize_all = "SCREAMING_SNAKE_CASE")]
pub enum State {
    /// The request has a plan.
    IntentClassified,
    /// One operation is in hand.
    OperationPositioned,
    /// The model has chosen a call.
    ToolSelected,
    /// The call has returned.
    ToolExecuted,
    /// The operation's result has been checked.
    OperationVerified,
    /// The result is part of the run's state.
    Integrated,
    /// The plan was done. Final.
    Complete,
    /// The run ended without finishing its plan. Final.
    Halted,
}

impl State {
    /// Whether the protocol has an edge from this state to `next`.
    pub fn leads_to(self, next: Self) -> bool {
        use State::*;
        match (self, next) {
            (Complete | Halted, _) => false,
            (_, Halted)
            | (IntentClassified, OperationPositioned)
            | (OperationPositioned, ToolSelected | OperationVerified)
            | (ToolSelected, ToolExecuted)
            | (ToolExecuted, OperationVerified)
            | (OperationVerified, Integrated)
            | (Integrated, OperationPositioned | Complete) => true,
            _ => false,
        }
    }
}

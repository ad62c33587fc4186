//! The shapes that a run's plan may take (CRP-SPEC-049).

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::{Display, EnumString, VariantNames};

/// How a request is worked through. Every mode has the same states, gate and bound on its frames.
#[derive(
    Debug,
    Clone,
    Copy,
    Default,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    JsonSchema,
    Display,
    EnumString,
    VariantNames,
)]
#[strum(parse_err_ty = crate::UnknownName, parse_err_fn = crate::UnknownName::new)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case", ascii_case_insensitive)]
#[non_exhaustive]
pub enum ExecutionMode {
    /// The model makes one small decision at a time, and the runtime checks and counts.
    #[default]
    PositionedToolLoop,
    /// One choice of calls for the whole request, and then the answer.
    SingleShot,
    /// The model writes the plan, and each step is then positioned.
    PlannerActor,
    /// The model calls tools in its own format until it answers.
    React,
    /// As the positioned loop, and the model then checks the answer against the results.
    Verifier,
    /// One step that may only read, and then the answer.
    RetrievalThenAnswer,
}

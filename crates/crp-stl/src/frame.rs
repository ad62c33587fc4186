//! What the model is shown for one decision (CRP-SPEC-031 §5, §6; CRP-SPEC-050 §4.3).

pub(crate) mod moves;
pub(crate) mod prompt;
pub(crate) mod signature;

use crp_core::{CapabilityId, Depth, Operation};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// One operation, with all that the model needs for it. The prompt is made from this alone.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct OperationFrame {
    /// The caller's standing instructions.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub instructions: String,
    /// The operation.
    pub operation_type: Operation,
    /// The user's words, or those for one section of a long text.
    pub assignment: String,
    /// The results and setbacks that bear on it.
    pub frame_content: Vec<String>,
    /// What the runtime knows of the tools' surroundings; may be empty.
    pub bearings: String,
    /// How it serves the request.
    pub goal_compass: GoalCompass,
    /// What the runtime will check.
    pub success_test: String,
    /// The form of the reply: `tool-call`, `json` or `text`.
    pub output_contract: String,
    /// The plan's depth.
    pub depth: Depth,
    /// The tools on offer, if the reply is to be a call.
    pub tool_positioning_frame: Option<ToolPositioningFrame>,
}

/// Keeps one step pointed at the whole request.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct GoalCompass {
    /// The request.
    pub ultimate_goal: String,
    /// The step in hand; empty if the step is the whole request.
    pub this_operation_serves: String,
    /// What the model is asked; empty if the assignment says it all.
    pub fit_constraint: String,
}

/// The few tools on offer for an operation.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct ToolPositioningFrame {
    /// The operation.
    pub operation_type: Operation,
    /// Why these tools. The model is not shown this.
    pub selection_reason: String,
    /// The tools, best first.
    pub capabilities: Vec<FrameCapability>,
    /// The limits on the reply.
    pub constraints: FrameConstraints,
}

/// A tool as a frame offers it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct FrameCapability {
    /// The tool.
    pub capability_id: CapabilityId,
    /// The name that the model calls it by, unique in the frame.
    pub name: String,
    /// What it is for.
    pub assignment: String,
    /// The schema that constrains decoding: the tool's own, simplified and closed.
    pub input_schema: Value,
    /// The schema that its result must satisfy.
    pub output_contract: Value,
}

/// The limits on a reply.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct FrameConstraints {
    /// The most calls in one reply. Each has a pass of its own.
    pub max_calls: usize,
    /// Whether the reply may be a question to the user.
    pub may_ask: bool,
    /// The plan's depth.
    pub allowed_depth: Depth,
    /// How the reply is constrained.
    pub structured_output_mode: String,
}

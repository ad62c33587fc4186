//! The names of the `CRP-*` headers that a result carries (CRP-SPEC-002, 049, 050).

/// The version that v5 implementations put on the wire.
pub const WIRE_VERSION: &str = "3.0.0";

/// Always [`WIRE_VERSION`].
pub const PROTOCOL_VERSION: &str = "CRP-Context-Protocol-Version";
/// The session's id.
pub const SESSION_ID: &str = "CRP-Context-Session-Id";
/// The profile that frames were sized for.
pub const CAPABILITY_PROFILE: &str = "CRP-Agent-Capability-Profile";
/// The shape of the loop.
pub const EXECUTION_MODE: &str = "CRP-Agent-Execution-Mode";
/// The last state.
pub const OPERATION_STATE: &str = "CRP-Agent-Operation-State";
/// The last operation.
pub const OPERATION_TYPE: &str = "CRP-Agent-Operation-Type";
/// The plan's operations.
pub const OPERATION_PLAN: &str = "CRP-Agent-Operation-Plan";
/// The ids of the tools in the last frame.
pub const TOOL_SUBSET: &str = "CRP-Agent-Tool-Subset";
/// How many results became observations.
pub const OBSERVATION_COUNT: &str = "CRP-Tool-Observation-Count";
/// The tokens in all frames together.
pub const FRAME_TOKENS: &str = "CRP-STL-Frame-Tokens";
/// The depth that the plan began with.
pub const DEPTH_PROPOSED: &str = "CRP-STL-Depth-Proposed";
/// The depth that it ended with.
pub const DEPTH_FINAL: &str = "CRP-STL-Depth-Final";
/// The windows that the answer took.
pub const CONTINUATION_WINDOWS: &str = "CRP-Continuation-Windows";
/// The governor's plan, as free text.
pub const RESOURCE_PLAN: &str = "CRP-Resource-Plan";
/// What the answer rests on.
pub const ATTRIBUTION: &str = "CRP-Safety-Attribution";
/// The frame that the gate halted.
pub const PREVENTIVE_HALT: &str = "CRP-Safety-Preventive-Halt";
/// The signature of the last event.
pub const PROVENANCE_HMAC: &str = "CRP-Provenance-HMAC";
/// Whether the event chain verifies.
pub const CHAIN_INTEGRITY: &str = "CRP-Provenance-Chain-Integrity";

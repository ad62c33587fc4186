//! A tool result as a typed fact (CRP-SPEC-050 §6.3).

use crp_core::{CapabilityId, Grounding, Operation, ToolOutput, random_id};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Provenance, ScratchEntry};

/// The largest result that an observation holds whole. A larger one gives way to its summary.
const PAYLOAD_BYTES: usize = 2048;

/// What one call returned.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Observation {
    /// `f_obs_` and 16 hex digits.
    pub fact_id: String,
    /// Always `TOOL_OBSERVATION`.
    pub fact_type: String,
    /// The tool.
    pub capability_id: CapabilityId,
    /// The operation that it served.
    pub operation_type: Operation,
    /// The window that made the call.
    pub window_id: String,
    /// The call behind it.
    pub provenance: ObservationProvenance,
    /// The result, or the summary of a large one.
    pub payload: Value,
    /// Always `CONTEXT_GROUNDED`.
    pub grounding_class: Grounding,
}

/// The call behind an observation.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct ObservationProvenance {
    /// Always `TOOL`.
    pub source_type: Provenance,
    /// The tool.
    pub source_id: CapabilityId,
    /// `inv_` and 12 hex digits.
    pub invocation_id: String,
    /// The scratch entry with the whole result.
    pub scratch_ref: String,
    /// RFC 3339, UTC.
    pub timestamp: String,
}

impl Observation {
    /// An observation of `entry`, which now counts it as a reference.
    pub fn of(
        entry: &mut ScratchEntry,
        output: &ToolOutput,
        operation: Operation,
        window_id: impl Into<String>,
    ) -> Self {
        let fact_id = random_id("f_obs_", 8);
        entry.referenced_by.push(fact_id.clone());
        let payload = match &output.structured {
            _ if output.text.len() > PAYLOAD_BYTES => entry.summary.as_str().into(),
            Some(data) if data.to_string().len() <= 2 * PAYLOAD_BYTES => data.clone(),
            _ => output.text.as_str().into(),
        };
        Self {
            fact_id,
            fact_type: "TOOL_OBSERVATION".into(),
            capability_id: entry.tool_name.clone(),
            operation_type: operation,
            window_id: window_id.into(),
            provenance: ObservationProvenance {
                source_type: Provenance::Tool,
                source_id: entry.tool_name.clone(),
                invocation_id: random_id("inv_", 6),
                scratch_ref: entry.scratch_id.clone(),
                timestamp: iso_time(entry.created_at),
            },
            payload,
            grounding_class: Grounding::ContextGrounded,
        }
    }
}

/// Unix seconds in RFC 3339, UTC.
pub fn iso_time(unix_seconds: f64) -> String {
    jiff::Timestamp::from_millisecond((unix_seconds * 1e3) as i64).unwrap_or_default().to_string()
}

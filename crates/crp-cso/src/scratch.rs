//! Raw tool results (CRP-SPEC-029).

use blake2::{Blake2b, Digest, digest::consts::U16};
use crp_core::{CapabilityId, ToolCall, ToolOutput, random_id};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::excerpt;

/// About 256 tokens.
const SUMMARY_BYTES: usize = 768;

/// The whole results of one run's calls, in memory, oldest first.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct ScratchBuffer(Vec<ScratchEntry>);

/// One whole result.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ScratchEntry {
    /// Its id.
    pub scratch_id: String,
    /// The tool that returned it.
    pub tool_name: CapabilityId,
    /// The arguments that the tool was given.
    pub tool_call_args: Value,
    /// The result as text.
    pub raw_output: String,
    /// Its beginning.
    pub summary: String,
    /// The result as data, if the tool gave any.
    pub structured: Option<Value>,
    /// Unix seconds.
    pub created_at: f64,
    /// The ids of the observations that rest on it.
    pub referenced_by: Vec<String>,
    /// Hex BLAKE2b-128 of the text.
    pub provenance_hash: String,
}

impl ScratchBuffer {
    /// Keeps the result of `call`.
    pub fn store(&mut self, call: &ToolCall, output: ToolOutput, now: f64) -> &mut ScratchEntry {
        self.0.push_mut(ScratchEntry {
            scratch_id: random_id("scr_", 8),
            tool_name: call.tool.clone(),
            tool_call_args: call.arguments.clone(),
            summary: excerpt(&output.text, "", SUMMARY_BYTES).text,
            provenance_hash: hex::encode(Blake2b::<U16>::digest(&output.text)),
            raw_output: output.text,
            structured: output.structured,
            created_at: now,
            referenced_by: Vec::new(),
        })
    }

    /// The entry with this id.
    pub fn get(&self, scratch_id: &str) -> Option<&ScratchEntry> {
        self.0.iter().find(|entry| entry.scratch_id == scratch_id)
    }
}

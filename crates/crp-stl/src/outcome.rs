//! How a run ended.

use crp_context::Stop;
use crp_core::{
    Breach, CallRecord, Depth, Grounding, Halt, Operation, ProblematicFrame, SessionId,
};
use crp_cso::Cso;
use crp_dpe::Report;
use crp_policy::{Allowance, Checkpoint, Resolution};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize, Serializer};
use strum::Display;

use crate::PendingCall;

/// What a run did and found.
#[derive(Debug, Clone, PartialEq, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Outcome {
    /// The session.
    pub session_id: SessionId,
    /// How it ended.
    pub status: Status,
    /// The answer; or the question, if it is waiting; or else why there is no answer.
    pub text: String,
    /// What was changed and what failed, written from the record. It is empty if there is nothing to tell.
    pub account: String,
    /// What the answer rests on.
    pub grounding: Grounding,
    /// What the answer has invented, or changed from the evidence.
    pub unsupported: Vec<String>,
    /// The whole analysis of the answer. Of one that was withheld, it has none of the text.
    pub analysis: Option<Report>,
    /// The latest directives that were broken without a halt, each once.
    pub warnings: Vec<Warning>,
    /// How many results seemed to hold instructions for the model.
    pub suspected_injections: u64,
    /// What the session has used up, with its safety budget.
    pub allowance: Allowance,
    /// The plan's operations, in lower case.
    #[serde(serialize_with = "lower_case")]
    #[schemars(with = "Vec<String>")]
    pub operations: Vec<Operation>,
    /// The shape of the plan.
    pub execution_mode: crp_core::ExecutionMode,
    /// The plan's depth at the start.
    pub depth_proposed: Depth,
    /// Its depth at the end.
    pub depth: Depth,
    /// Whether the run can be taken up again.
    pub resumable: bool,
    /// The calls that ran, apart from bearings: the last [`Self::KEPT`] of them.
    pub calls: Vec<CallRecord>,
    /// How many there were. The session has them all.
    pub calls_total: u64,
    /// The calls that the caller is to run, if that is what it is waiting for.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub pending_calls: Vec<PendingCall>,
    /// The look-ups that the runtime made itself.
    pub bearings: Vec<CallRecord>,
    /// What the user was asked.
    pub clarifications: Vec<Clarification>,
    /// How many results became observations.
    pub observation_count: u64,
    /// The tokens in all frames together.
    pub frame_tokens_total: usize,
    /// The tokens in the largest frame.
    pub frame_tokens_max: usize,
    /// The windows that the answer took; 0 if none was written.
    pub continuation_windows: usize,
    /// Why its writing ended, if it was written in a step of its own.
    pub stop: Option<Stop>,
    /// Whether the gate stopped the run.
    pub halted: bool,
    /// The evidence, if it did.
    pub halt: Option<Halt>,
    /// If it waits for an approval, the halt that a refusal would be.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub held: Option<Halt>,
    /// What the session has established.
    pub cso: Cso,
}

impl Outcome {
    /// The most calls, or events, that a result holds in memory.
    pub const KEPT: u64 = 1000;
}

fn lower_case<S: Serializer>(operations: &[Operation], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(operations.iter().map(|operation| operation.to_string().to_lowercase()))
}

/// How a run ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema, Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Status {
    /// There is an answer, and every change that was wanted was made.
    Complete,
    /// The gate or the user refused a call or the answer.
    Halted,
    /// A limit or an interruption cut it short.
    Stopped,
    /// It needs an answer from the user, or results from the caller.
    Waiting,
    /// The job was given up, a change that was wanted was not made, or some item of a list failed.
    Failed,
}

/// A directive that was broken, and that only warns or is only reported on.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Warning {
    /// What broke which directive.
    #[serde(flatten)]
    pub frame: ProblematicFrame,
    /// The same, for a person to read.
    pub message: String,
}

impl Warning {
    /// Of `breach`, by the call or answer in `frame`.
    pub fn new(frame: ProblematicFrame, breach: &Breach) -> Self {
        let subject =
            if frame.capability_id.is_empty() { "The answer" } else { &frame.capability_id };
        Self {
            message: format!("{subject} breaks `{}`.", breach.rule.as_deref().unwrap_or_default()),
            frame,
        }
    }
}

/// A checkpoint, and the response to it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Clarification {
    /// What was asked.
    #[serde(flatten)]
    pub checkpoint: Checkpoint,
    /// The response, if one came.
    pub resolution: Option<Resolution>,
}

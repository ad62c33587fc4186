//! The compact record. Every text in it is from the catalogue, is made here, or is a checked reference.

use crp::{Status, protocol::SessionId};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::Display;

use crate::{Actor, Cause, ExecutionRequest, Resolved, catalog::Readiness};

/// What was used, what happened and how long it took. What was not reached is null or empty.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Evidence {
    /// The version of this format, and of the catalogue's.
    pub contract: String,
    /// Its own id.
    pub execution_id: String,
    /// When it began, in UTC.
    pub started_at: String,
    /// The kind of caller.
    pub actor: Actor,
    /// As the request has it.
    pub worker_id: Option<String>,
    /// As the request has it.
    pub organisation: Option<String>,
    /// The profile.
    pub profile: Option<Used>,
    /// Its readiness.
    pub readiness: Option<Readiness>,
    /// Whether it was let run although `unverified`.
    pub proof_attempt: bool,
    /// The rein.
    pub rein: Option<Used>,
    /// The model, as the profile names it.
    pub model: Option<String>,
    /// The kind of sandbox.
    pub sandbox: Option<String>,
    /// The MCP servers.
    pub tools: Vec<String>,
    /// The phases that were entered, in order. Reporting comes after the record is made.
    pub phases: Vec<PhaseRecord>,
    /// How much was done.
    pub counts: Counts,
    /// How it ended.
    pub outcome: Outcome,
    /// Where its signed events are.
    pub audit: Option<Trail>,
}

/// An entry of the catalogue.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Used {
    /// Its id.
    pub id: String,
    /// Its version.
    pub version: String,
    /// A hash of its fields, which shows an edit that left the version alone.
    pub digest: String,
}

/// The steps of the lifecycle, in order.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema, Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
pub enum Phase {
    /// Checks the request, the profile and this machine, reads the workspace, and loads the model.
    Resolve,
    /// Makes the sandbox.
    Create,
    /// Derives the transport from it, and sends the workspace in.
    Transport,
    /// Starts the rein and its tools.
    Start,
    /// Gives the rein the task.
    Dispatch,
    /// Ends every process, makes the patch and finds the chain's tip.
    Summarise,
    /// Lets the rein go.
    CleanUp,
    /// Removes the sandbox.
    Destroy,
    /// Delivers the evidence.
    Report,
}

/// One phase that was entered.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct PhaseRecord {
    /// Which.
    pub phase: Phase,
    /// How long it took.
    pub milliseconds: u64,
    /// What went wrong in it.
    pub fault: Option<Cause>,
}

/// How much was done. Only the positioned loop's calls and tokens can be seen.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Counts {
    /// Files that were copied in.
    pub files: u64,
    /// Files that the patch adds, changes or removes.
    pub files_changed: u64,
    /// New files that it leaves out, because git would.
    pub files_ignored: u64,
    /// The size of the patch.
    pub patch_bytes: u64,
    /// The size of the answer.
    pub text_bytes: u64,
    /// Tool calls.
    pub calls: Option<u64>,
    /// The tokens of all frames.
    pub frame_tokens: Option<u64>,
}

/// How an execution ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema, Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
pub enum Outcome {
    /// The work was done, and the sandbox is gone.
    Complete,
    /// The rein was never started.
    Refused,
    /// The rein failed, or a phase did.
    Failed,
    /// The gate refused a call or the answer.
    Halted,
    /// The loop guard stopped it.
    Stopped,
    /// It ended with a question.
    Waiting,
    /// The profile's time ran out.
    TimedOut,
    /// The caller stopped it.
    Interrupted,
}

/// A session's chain of events.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Trail {
    /// The session.
    pub session_id: SessionId,
    /// The signature of its last event.
    pub tip: String,
}

impl From<Status> for Outcome {
    fn from(status: Status) -> Self {
        match status {
            Status::Complete => Self::Complete,
            Status::Failed => Self::Failed,
            Status::Halted => Self::Halted,
            Status::Stopped => Self::Stopped,
            Status::Waiting => Self::Waiting,
        }
    }
}

impl Evidence {
    pub(crate) fn begin(request: &ExecutionRequest) -> Self {
        let are_fit = request.check_references().is_ok();
        Self {
            contract: crate::catalog::CONTRACT.into(),
            execution_id: crp::protocol::random_id("crp_exec_", 12),
            started_at: format!("{:.3}", jiff::Timestamp::now()),
            actor: request.actor,
            worker_id: request.worker_id.clone().filter(|_| are_fit),
            organisation: request.organisation.clone().filter(|_| are_fit),
            profile: None,
            readiness: None,
            proof_attempt: false,
            rein: None,
            model: None,
            sandbox: None,
            tools: Vec::new(),
            phases: Vec::new(),
            counts: Counts::default(),
            outcome: Outcome::Refused,
            audit: None,
        }
    }

    pub(crate) fn name(&mut self, Resolved { profile, rein, .. }: &Resolved, is_proof: bool) {
        let used = |id: &String, version: &semver::Version, digest| {
            Some(Used { id: id.clone(), version: version.to_string(), digest })
        };
        self.profile = used(&profile.id, &profile.version, crp::protocol::chain::hash_of(profile));
        self.rein = used(&rein.id, &rein.version, crp::protocol::chain::hash_of(rein));
        self.readiness = Some(profile.readiness);
        self.proof_attempt = is_proof && profile.readiness == Readiness::Unverified;
        (self.model, self.sandbox) =
            (Some(profile.model.clone()), Some(profile.sandbox.kind().into()));
        self.tools = profile.tools.keys().cloned().collect();
    }
}

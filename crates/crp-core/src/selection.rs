//! Why a tool was offered for a step, or left out (CRP-SPEC-050 §3.4, §4.1).

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{CapabilityId, SafetyClass};

/// A tool that was offered.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Choice {
    /// The tool.
    pub capability_id: CapabilityId,
    /// Its score for the step, from 0 to 1.
    pub score: f64,
    /// Why it was offered.
    pub reason: ChoiceReason,
}

/// Why a tool was offered.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum ChoiceReason {
    /// It scored among the best.
    Relevant,
    /// Another offered tool needs it to run first.
    DependencyOf(CapabilityId),
}

/// A tool that was left out.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Rejection {
    /// The tool.
    pub capability_id: CapabilityId,
    /// Why it was left out.
    pub reason: RejectionReason,
}

/// Why a tool was left out. It displays as the protocol's own token.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum RejectionReason {
    /// It does not list the step's operation.
    OperationMismatch,
    /// The policy blocks it by id.
    Blocklist,
    /// The policy allows only other tools.
    NotInAllowlist,
    /// The policy blocks its safety class.
    SafetyClassBlocked(SafetyClass),
    /// It keeps data in another jurisdiction.
    DataResidencyConflict {
        /// The tool's jurisdiction.
        tool: String,
        /// The session's.
        session: String,
    },
    /// It may not run in the session's policy domain.
    PolicyDomainMismatch,
    /// It needs a tool that cannot be offered.
    DependencyUnavailable(CapabilityId),
    /// It excludes, or is excluded by, a better tool.
    MutuallyExcluded,
    /// It was offered for this step before, and did not fit.
    AlreadyOffered,
    /// It matches the step far less well than the best tool.
    LowRelevance,
    /// The frame was full.
    FrameCapacity,
}

impl fmt::Display for RejectionReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::OperationMismatch => f.write_str("operation-mismatch"),
            Self::Blocklist => f.write_str("blocklist"),
            Self::NotInAllowlist => f.write_str("not-in-allowlist"),
            Self::SafetyClassBlocked(class) => write!(f, "safety-class-blocked:{class}"),
            Self::DataResidencyConflict { tool, session } => {
                write!(f, "data-residency-conflict:{tool}!={session}")
            }
            Self::PolicyDomainMismatch => f.write_str("policy-domain-mismatch"),
            Self::DependencyUnavailable(id) => write!(f, "dependency-unavailable:{id}"),
            Self::MutuallyExcluded => f.write_str("mutually-excluded"),
            Self::AlreadyOffered => f.write_str("already-offered"),
            Self::LowRelevance => f.write_str("low-relevance"),
            Self::FrameCapacity => f.write_str("frame-capacity"),
        }
    }
}

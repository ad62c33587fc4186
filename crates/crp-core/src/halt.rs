//! The evidence of a preventive halt (CRP-SPEC-050 §10.3). The model never sees it.

use std::{collections::BTreeMap, fmt};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Operation, RejectionReason, SafetyClass, SessionId, State, headers, random_id};

/// Why the gate stopped a run, in the form of the protocol's HTTP 451 body.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Halt {
    /// Always `PREVENTIVE_SAFETY_VIOLATION`.
    pub crp_halt_reason: String,
    /// The state that the run was in.
    pub halt_point: State,
    /// What was refused.
    pub problematic_frame: ProblematicFrame,
    /// The session.
    pub session_id: SessionId,
    /// Names the session's event chain.
    pub audit_trail_uri: String,
    /// `CRP-Safety-Preventive-Halt`.
    pub headers: BTreeMap<String, String>,
}

/// What the gate refused.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct ProblematicFrame {
    /// The operation in hand.
    pub operation_type: Operation,
    /// The tool, as the model named it if there is no such tool.
    pub capability_id: String,
    /// The [`Violation`]'s token.
    pub violation: String,
    /// The policy directive behind it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub policy_rule: Option<String>,
}

/// Why a call may not run. It displays as the protocol's token.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Violation {
    /// The tool is not in the frame.
    UnknownCapability,
    /// The arguments break the tool's schema, in the way described.
    InvalidArguments(String),
    /// The policy forbids the tool.
    Policy(RejectionReason),
    /// The call needs an approval that was not given.
    RequiresOversight(SafetyClass),
    /// The user ended the run.
    UserAborted,
}

impl Halt {
    /// A halt of `session` in the state `at`.
    pub fn new(
        session: &SessionId,
        at: State,
        operation: Operation,
        tool: &str,
        violation: &Violation,
    ) -> Self {
        let policy_rule = match violation {
            Violation::Policy(RejectionReason::Blocklist) => Some("block-tools".into()),
            Violation::Policy(RejectionReason::NotInAllowlist) => Some("allow-tools".into()),
            _ => None,
        };
        Self {
            crp_halt_reason: "PREVENTIVE_SAFETY_VIOLATION".into(),
            halt_point: at,
            problematic_frame: ProblematicFrame {
                operation_type: operation,
                capability_id: tool.into(),
                violation: violation.to_string(),
                policy_rule,
            },
            session_id: session.clone(),
            audit_trail_uri: format!("urn:crp:audit:{session}"),
            headers: [(headers::PREVENTIVE_HALT.into(), random_id("frame:", 8))].into(),
        }
    }
}

impl Violation {
    /// One sentence about `tool` for the user.
    pub fn explain(&self, tool: &str) -> String {
        match self {
            Self::UnknownCapability => {
                format!("{tool} is not among the tools offered, so nothing was run.")
            }
            Self::InvalidArguments(problem) => {
                format!("{tool} was not run, because its arguments are wrong: {problem}")
            }
            Self::Policy(reason) => {
                format!("{tool} was not run, because the policy forbids it ({reason}).")
            }
            Self::RequiresOversight(class) => {
                format!("{tool} was not run: it is {class} and was not approved.")
            }
            Self::UserAborted => "The user ended the run.".into(),
        }
    }
}

impl fmt::Display for Violation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::UnknownCapability => f.write_str("unknown_capability"),
            Self::InvalidArguments(_) => f.write_str("invalid_arguments"),
            Self::Policy(reason) => reason.fmt(f),
            Self::RequiresOversight(class) => write!(f, "requires_oversight:{class}"),
            Self::UserAborted => f.write_str("user_aborted"),
        }
    }
}

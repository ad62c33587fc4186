//! What a request returns.

use std::{collections::BTreeMap, ops::Deref};

use crp_core::{
    chain::{Chain, SignedEvent},
    headers::*,
};
use crp_governor::ResourcePlan;
use crp_stl::Outcome;
use schemars::JsonSchema;
use serde::Serialize;

/// A run's [`Outcome`], which it dereferences to, with its headers and signed events.
#[derive(Debug, Clone, PartialEq, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct RunResult {
    /// What the run did and found.
    #[serde(flatten)]
    pub outcome: Outcome,
    /// The `CRP-*` result headers.
    pub headers: BTreeMap<String, String>,
    /// Everything that happened, as an HMAC chain.
    pub event_stream: Vec<SignedEvent>,
}

impl Deref for RunResult {
    type Target = Outcome;

    fn deref(&self) -> &Outcome {
        &self.outcome
    }
}

impl RunResult {
    pub(crate) fn new(
        mut outcome: Outcome,
        event_stream: Vec<SignedEvent>,
        chain: &Chain,
        resources: ResourcePlan,
    ) -> Self {
        outcome.cso.seal(chain);
        let cso = &outcome.cso;
        let tip = event_stream.last().map(|last| format!("sha256:{}", last.signature));
        let values = [
            (PROTOCOL_VERSION, WIRE_VERSION.into()),
            (SESSION_ID, outcome.session_id.to_string()),
            (CAPABILITY_PROFILE, cso.capability_profile.to_string()),
            (EXECUTION_MODE, "positioned-tool-loop".into()),
            (OPERATION_STATE, cso.operation_state.to_string()),
            (OPERATION_TYPE, list(cso.operation_type)),
            (OPERATION_PLAN, list(&outcome.operations)),
            (TOOL_SUBSET, list(cso.tcf_selection.iter().map(|choice| &choice.capability_id))),
            (OBSERVATION_COUNT, outcome.observation_count.to_string()),
            (FRAME_TOKENS, outcome.frame_tokens_total.to_string()),
            (DEPTH_PROPOSED, outcome.depth.to_string()),
            (DEPTH_FINAL, outcome.depth.to_string()),
            (CONTINUATION_WINDOWS, outcome.continuation_windows.to_string()),
            (RESOURCE_PLAN, resources.to_string()),
            (ATTRIBUTION, outcome.grounding.to_string()),
            (PROVENANCE_HMAC, list(tip)),
            (
                CHAIN_INTEGRITY,
                if chain.verify(&event_stream).is_ok() { "VALID" } else { "BROKEN" }.into(),
            ),
        ];
        let mut headers: BTreeMap<_, _> = values
            .into_iter()
            .filter(|(_, value)| !value.is_empty())
            .map(|(name, value)| (name.into(), value))
            .collect();
        headers.extend(outcome.halt.iter().flat_map(|halt| halt.headers.clone()));
        Self { outcome, headers, event_stream }
    }
}

fn list(items: impl IntoIterator<Item: ToString>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}

//! The `CRP-*` headers of a result (CRP-SPEC-002). No model's words reach one.

use std::collections::BTreeSet;

use crp_core::{
    Health,
    chain::{Chain, Window},
    headers::*,
};
use crp_governor::ResourcePlan;
use crp_policy::{Policy, Terms};

use crate::RunResult;

pub(crate) fn of(
    outcome: &RunResult,
    chain: &Chain,
    policy: &Policy,
    resources: &ResourcePlan,
    terms: &Terms,
) -> Vec<(String, String)> {
    let (cso, budget) = (&outcome.cso, outcome.allowance.budget);
    let alone = chain.sign_window(Window { parents: Vec::new(), ..outcome.window.window.clone() });
    let refused = outcome.halt.iter().map(|halt| &halt.problematic_frame);
    let broken = outcome.warnings.iter().map(|warning| &warning.frame).chain(refused);
    let violations: BTreeSet<_> =
        broken.map(|frame| frame.violation.escape_default().to_string()).collect();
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
        (DEPTH_PROPOSED, outcome.depth_proposed.to_string()),
        (DEPTH_FINAL, outcome.depth.to_string()),
        (CONTINUATION_WINDOWS, outcome.continuation_windows.to_string()),
        (RESOURCE_PLAN, resources.to_string()),
        (ATTRIBUTION, outcome.grounding.to_string()),
        (PROVENANCE_HMAC, outcome.window.hmac.clone()),
        (WINDOW_HMAC, alone.hmac),
        (AUDIT_TRAIL_ID, outcome.session_id.as_str().replacen("sess", "trail", 1)),
        (AUDIT_TRAIL_URI, outcome.session_id.audit_trail_uri()),
        (POLICY_APPLIED, policy.to_string()),
        (POLICY_VIOLATION, list(violations)),
        (SAFETY_BUDGET, budget.to_string()),
        (BUDGET_WARNING, list(Some(budget.health()).filter(|&health| health > Health::Healthy))),
        (LOOP_DEPTH, outcome.allowance.depth.to_string()),
        (SESSION_PARENT, list(&terms.parent)),
    ];
    let analysed = outcome.analysis.iter().flat_map(|report| report.headers());
    let values = values.into_iter().chain(analysed).filter(|(_, value)| !value.is_empty());
    let halted = outcome.halt.iter().flat_map(|halt| halt.headers.clone());
    values.map(|(name, value)| (name.into(), value)).chain(halted).collect()
}

fn list(items: impl IntoIterator<Item: ToString>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}

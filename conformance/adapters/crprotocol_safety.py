"""Policies, headers, halts, budgets and analysis."""

from dataclasses import asdict
from enum import Enum

from crp.agent.budget import AgentSafetyBudget
from crp.envelope.packer import PackedFact
from crp.headers.conditional import compute_etag, evaluate_conditional
from crp.headers.halt import build_halt_response
from crp.headers.parse import parse_request_headers, strip_inbound_forbidden_headers
from crp.policy.enforce import SafetySignals, enforce_policy
from crp.policy.grammar import PolicySyntaxError
from crp.policy.inheritance import check_inheritance, resolve_effective_policy
from crp.policy.mode import merge_policies, mode_policy
from crp.policy.model import RepetitionLevel, RiskLevel, SafetyPolicy
from crp.policy.profiles import resolve_policy
from crp.provenance import DecisionProvenanceEngine
from crp.provenance.amplifiers import AmplifierContext, apply_amplifiers

from wire import Json, Op, Unsupported

STATEMENTS = 4  # in the answer of `policy.judge`
NOT_DIRECTIVES = {"raw", "profile", "report_only"}


def directives(policy: SafetyPolicy) -> Json:
    return {
        name.replace("_", "-"): value.value if isinstance(value, Enum) else value
        for name, value in asdict(policy).items()
        if name not in NOT_DIRECTIVES and value is not None and value is not False and value != []
    }


def parse_policy(task: Json) -> Json:
    try:
        return {"valid": True, "directives": directives(resolve_policy(task["policy"]))}
    except PolicySyntaxError:
        return {"valid": False}


def inherit(task: Json) -> Json:
    try:
        parent = resolve_policy(task["parent"])
        child = None if task["child"] is None else resolve_policy(task["child"])
    except PolicySyntaxError as error:
        raise Unsupported(f"it cannot compare a policy that it does not parse: {error}") from error
    if child is not None and not (found := check_inheritance(parent, child)).valid:
        # The package names the directives that were loosened, but builds no body for a refusal.
        return {"status": found.http_status, "body": {"directive": found.relaxations[0]}}
    return {"status": 200, "directives": directives(resolve_effective_policy(parent, child))}


def judge(task: Json) -> Json:
    answer = task["answer"]
    ungrounded = answer["ungrounded_claims"]
    # The package counts statements by attribution, where the task has one for the whole answer.
    parametric = ungrounded if answer["attribution"] in ("PARAMETRIC", "MIXED") else 0
    sources = {"context": STATEMENTS - ungrounded, "parametric": parametric}
    signals = SafetySignals(
        risk_level=RiskLevel(answer["risk"]),
        grounding_pct=answer["grounding"],
        entailment_score=answer["entailment"],
        flow=answer["flow"],
        repetition=RepetitionLevel(answer["repetition"]),
        fabrication_count=answer["fabrications"],
        pii_detected=answer["pii"],
        ungrounded_count=ungrounded,
        parametric_count=parametric,
        mixed_count=ungrounded if answer["attribution"] == "MIXED" else 0,
        sources_used={source for source, count in sources.items() if count},
    )
    return {"action": enforce_policy(resolve_policy(task["policy"]), signals).action.value}


def header_policy(task: Json) -> Json:
    asked = parse_request_headers(task["headers"])
    policy = mode_policy(asked.safety_mode) if asked.safety_mode else None
    if asked.safety_policy:
        given = resolve_policy(asked.safety_policy)
        policy = given if policy is None else merge_policies(policy, given)
    return {"directives": {} if policy is None else directives(policy)}


def inbound(task: Json) -> Json:
    kept, _stripped = strip_inbound_forbidden_headers(task["headers"])
    return {"kept": list(kept)}


def etag(task: Json) -> Json:
    return {"etag": compute_etag(map(tuple, task["facts"]))}


def conditional(task: Json) -> Json:
    found = evaluate_conditional(
        if_match=task["if_match"],
        current_etag=task["etag"],
        cache=parse_request_headers({"CRP-Context-Cache": task["cache"] or ""}).cache,
        ckf_has_relevant_facts=task["has_facts"],
    )
    return {"status": found.http_status, "cache_status": found.cache_status}


def halt(task: Json) -> Json:
    # The builder leaves the session, its trail and the terms of a retry to its caller. The terms are
    # those that the package's enforcer sets when it halts at this risk.
    risk = RiskLevel(task["risk"])
    retry = enforce_policy(SafetyPolicy(halt_on=risk), SafetySignals(risk_level=risk)).retry_after
    response = build_halt_response(
        reason=task["reason"],
        hallucination_risk=task["risk"],
        session_id="crp_sess_0123456789abcdef",
        audit_trail_uri="urn:example:audit-trail",
        oversight_required=retry == "oversight-required",
        retry_after=retry,
    )
    return {"status": response.http_status, "headers": response.headers, "body": response.body}


def charge(task: Json) -> Json:
    budget = AgentSafetyBudget(task["budget"])
    decision = budget.peek()
    for risk in task["risks"]:
        decision = budget.account(RiskLevel(risk))
    return {
        "budget": decision.budget,
        "health": decision.health.value,
        "circuit": decision.circuit_state.value,
        "status": decision.http_status or 200,  # it has a status only for a halt
    }


def analyse(task: Json) -> Json:
    facts = [PackedFact(f"f{index}", text, score=1.0) for index, text in enumerate(task["facts"])]
    earlier = [] if task["prior_response"] is None else [task["prior_response"]]
    report = DecisionProvenanceEngine().analyse(
        task["response"], facts, prior_window_texts=earlier, window_number=len(earlier) + 1
    )
    across_windows = len(report.coherence.contradictions) if report.coherence else 0
    return {
        "fabrication_count": report.fidelity.fabrication_count,
        "distortion_count": report.fidelity.distortion_count,
        "contradiction_count": report.fidelity.contradiction_count + across_windows,
        "repetition": report.repetition.level.value if report.repetition else None,
    }


def risk_level(task: Json) -> Json:
    # With nothing to amplify, this is the package's public way from a score to its band.
    return {"level": apply_amplifiers(task["score"], AmplifierContext()).risk_level.value}


OPS: dict[str, Op] = {
    "policy.parse": parse_policy,
    "policy.inherit": inherit,
    "policy.judge": judge,
    "headers.policy": header_policy,
    "headers.inbound": inbound,
    "context.etag": etag,
    "context.conditional": conditional,
    "halt.respond": halt,
    "budget.charge": charge,
    "answer.analyse": analyse,
    "risk.level": risk_level,
}

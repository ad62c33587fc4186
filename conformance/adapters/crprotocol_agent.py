"""The parts of the agent loop: descriptors, selection, states, the governor and the CSO."""

import os
import sys
from typing import Any
from unittest import mock

from crp.resources.governor import ResourceGovernor
from crp.state.cso import CognitiveStateObject, extract_cso, relay_cso
from crp.stl.classifier import classify_operations, operation_from_token, operation_to_token
from crp.stl.operation_state import OperationState, OperationStateMachine
from crp.tools.capability_fabric import PolicyContext, ToolCapabilityFabric
from crp.tools.descriptor import SafetyClass
from crp.tools.profiles import CapabilityProfile

from wire import Json, Op, Unsupported


def fabric_of(tools: list[Json]) -> ToolCapabilityFabric:
    fabric = ToolCapabilityFabric()
    for descriptor in tools:
        fabric.register_dict(descriptor)
    return fabric


def policy_context(rules: Json) -> PolicyContext:
    return PolicyContext(
        allowlist=None if rules["allowlist"] is None else set(rules["allowlist"]),
        blocklist=set(rules["blocklist"]),
        blocked_safety_classes=set(map(SafetyClass, rules["blocked_classes"])),
        data_residency=rules["data_residency"] or "",
        policy_domains={rules["policy_domain"]} if rules["policy_domain"] else set(),
    )


def check_descriptor(task: Json) -> Json:
    # Registering runs the package's validator. It ships no JSON Schema for descriptors.
    try:
        fabric_of([task["descriptor"]])
    except ValueError:
        return {"valid": False}
    return {"valid": True}


def parse_operation(task: Json) -> Json:
    operation = operation_from_token(task["text"])
    return {"operation": None if operation is None else operation_to_token(operation)}


def classify(task: Json) -> Json:
    return {"operations": list(map(operation_to_token, classify_operations(task["request"])))}


def select(task: Json) -> Json:
    selection = fabric_of(task["tools"]).select(
        operation_from_token(task["operation"]),
        task["query"],
        profile=CapabilityProfile(task["profile"]),
        policy=policy_context(task["filter"]),
    )
    return {"offered": selection.capability_ids, "rejected": dict(selection.rejected)}


def next_states(task: Json) -> Json:
    machine = OperationStateMachine(state=OperationState(task["path"][-1]))
    return {"next": [state.value for state in OperationState if machine.can_transition(state)]}


def govern(task: Json) -> Json:
    # The package picks a tier only while it detects the device, so it is shown the task's device.
    # Memory is unknown to it when psutil cannot be imported.
    psutil = None
    if task["memory_gib"] is not None:
        psutil = mock.Mock()
        psutil.virtual_memory.return_value.total = int(task["memory_gib"] * 2**30)
    with mock.patch.dict(sys.modules, psutil=psutil), mock.patch("os.cpu_count", return_value=task["cpus"]):
        device = ResourceGovernor.detect_device()
    plan = ResourceGovernor(device=device).plan(CapabilityProfile(task["requested"]))
    return {"tier": device.tier.value, "profile": plan.profile.value, "concurrency": plan.tool_concurrency}


def invalidate(task: Json) -> Json:
    cso = CognitiveStateObject.from_dict(task["cso"])
    cso.invalidate_fact(task["fact_id"])
    return {"cso": cso.to_dict()}


def relay(task: Json) -> Json:
    prior, following = (CognitiveStateObject.from_dict(task[name]) for name in ("prior", "next"))

    # The package's relay extracts the next CSO from a model's text, and carries some state over as it
    # does. So the task's fields are laid over what it extracts from no text.
    def extract(*arguments: Any, **options: Any) -> CognitiveStateObject:
        return CognitiveStateObject.from_dict(extract_cso(*arguments, **options).to_dict() | task["next"])

    with mock.patch("crp.state.cso.extract_cso", extract):
        relayed = relay_cso(prior, "", following.window_number, hmac_key=os.urandom(32))
    return {"preservation": following.preservation_score(prior), "cso": relayed.to_dict()}


def stale(_task: Json) -> Json:
    raise Unsupported("a scratch entry takes a TTL in seconds; there are no classes of freshness")


OPS: dict[str, Op] = {
    "descriptor.check": check_descriptor,
    "operation.parse": parse_operation,
    "request.classify": classify,
    "tools.select": select,
    "state.next": next_states,
    "governor.plan": govern,
    "cso.invalidate": invalidate,
    "cso.relay": relay,
    "scratch.stale": stale,
}

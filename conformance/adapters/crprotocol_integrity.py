"""Keys, chains, the audit trail and tokens."""

import hmac
import json
import tempfile
from pathlib import Path
from unittest import mock

from crp.agent.chain import link_sub_agent_hmac
from crp.agent.oversight import OversightApproval, issue_oversight_token
from crp.provenance.window_chain import (
    ChainIntegrity,
    WindowChainRecord,
    verify_window_chain,
    verify_window_partial,
)
from crp.security.audit_trail import ComplianceAuditTrail
from crp.security.session_token import SessionTokenPayload, build_token, derive_signing_key, validate_token
from crp.state.cso import CognitiveStateObject

from wire import Json, Op


def chain_key(task: Json) -> bytes:
    # The one rule that the adapter applies itself. The package's chain functions take any key, and it
    # has no public HKDF, so its caller has to derive this one. `keys.derive` does not report it.
    key = task["key"]
    extracted = hmac.digest(key["session_id"].encode(), bytes.fromhex(key["master"]), "sha256")
    return hmac.digest(extracted, b"crp-session-hmac-v3\x01", "sha256")


def derive_keys(task: Json) -> Json:
    key = task["key"]
    return {"token_key": derive_signing_key(bytes.fromhex(key["master"]), key["session_id"]).hex()}


def seal_cso(task: Json) -> Json:
    return {"cso_hmac": CognitiveStateObject.from_dict(task["cso"]).compute_hmac(chain_key(task))}


def window_record(task: Json, window: Json) -> WindowChainRecord:
    return WindowChainRecord(
        session_id=task["key"]["session_id"],
        window_number=window["window_number"],
        timestamp=window["timestamp"],
        response_hash=window["response_hash"],
        dpe_report_hash=window["report_hash"],
        hmac=window["hmac"] or "",
        parent_hmacs=window["parents"],
        is_fan_in=len(window["parents"]) > 1,
    )


def sign_window(task: Json) -> Json:
    parent = next(iter(task["window"]["parents"]), "")
    return {"hmac": window_record(task, task["window"]).recompute(chain_key(task), parent)}


def verify_windows(task: Json) -> Json:
    key, parent = chain_key(task), task["trusted"]
    records = [window_record(task, window) for window in task["windows"]]
    if parent is None or not records:
        found = verify_window_chain(records, key)
    else:
        # From a trusted parent, the package checks one window at a time.
        for record in records:
            found, parent = verify_window_partial(record, parent, key), record.hmac
            if found.status is ChainIntegrity.BROKEN:
                break
    broken_at = None if found.broken_at_window < 0 else found.broken_at_window
    return {"integrity": found.status.value, "broken_at": broken_at}


def link_agent(task: Json) -> Json:
    link = link_sub_agent_hmac(
        orchestrator_session_id=task["key"]["session_id"],
        window_number=task["window_number"],
        response_hash=task["response_hash"],
        prev_window_hmac=task["previous"],
        sub_agent_chain_tip=task["child_tip"],
        key=chain_key(task),
    )
    return {"link": link}


def sign_oversight(task: Json) -> Json:
    session_id = task["key"]["session_id"]
    approval = OversightApproval(session_id, task["window_id"], task["reviewer"], task["timestamp"])
    return {"token": issue_oversight_token(approval, chain_key(task))}


def sign_events(task: Json) -> Json:
    trail = ComplianceAuditTrail(chain_key(task), task["key"]["session_id"])
    for event in task["events"]:
        with mock.patch("time.time", return_value=event["timestamp"]):
            trail.record(event["event_type"], data=event["data"])
    return {"entries": list(map(json.loads, trail.export_ndjson().splitlines()))}


def verify_entries(task: Json) -> Json:
    # The package has two verifiers, and gets the credit for both. The one for files takes no key.
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "audit.jsonl")
        path.write_text("".join(json.dumps(entry) + "\n" for entry in task["entries"]), encoding="utf-8")
        valid, broken_at = ComplianceAuditTrail.verify_file(str(path))
    if valid:
        # The keyed one checks only a trail's own entries, so blank ones are recorded and overwritten.
        trail = ComplianceAuditTrail(chain_key(task), task["key"]["session_id"])
        for entry in task["entries"]:
            vars(trail.record("blank")).update(entry)
        valid, broken_at = trail.verify_chain()
    return {"valid": valid, "broken_at": None if valid else broken_at}


def sign_token(task: Json) -> Json:
    payload = SessionTokenPayload.from_json_obj(task["claims"])
    return {"token": build_token(payload, bytes.fromhex(task["master_key"]))}


def verify_token(task: Json) -> Json:
    found = validate_token(
        task["token"],
        master_keys=list(map(bytes.fromhex, task["master_keys"])),
        expected_chain_tip=task["chain_tip"],
        expected_scope=task["scope"],
        presented_nonce=task["nonce"],
        now=task["now"],
    )
    claims = found.payload.to_json_obj() if found.ok else None
    return {"status": found.status.value, "http_status": found.http_status, "claims": claims}


OPS: dict[str, Op] = {
    "keys.derive": derive_keys,
    "cso.seal": seal_cso,
    "window.sign": sign_window,
    "window.verify": verify_windows,
    "agent.link": link_agent,
    "oversight.sign": sign_oversight,
    "audit.sign": sign_events,
    "audit.verify": verify_entries,
    "token.sign": sign_token,
    "token.verify": verify_token,
}

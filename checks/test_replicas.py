"""Two gateways on the PostgreSQL that CRP_TEST_POSTGRES names."""

import os
import secrets
import shutil
import subprocess
import time


def eventually(find):
    for _ in range(6000):
        if found := find():
            return found
        time.sleep(0.01)
    raise TimeoutError


def test_one_is_killed_and_the_other_finishes(serve, workshop, tmp_path):
    options, changes = [*workshop[0], "--approve", "all"], workshop[1]
    tenant, store = f"check-{secrets.token_hex(4)}", ["--store", os.environ["CRP_TEST_POSTGRES"]]
    key = f"{tenant}:{secrets.token_hex(16)}"
    first = serve(tmp_path / "first", *options, *store, key=key)
    # They share the signing key, and no other file.
    (tmp_path / "second").mkdir()
    shutil.copy(first.home / "master.key", tmp_path / "second")
    second = serve(tmp_path / "second", *options, *store, key=key)

    first.ask("ckf/documents", {"id": "hours.md", "text": "We open on Saturday mornings."})
    assert second.ask("ckf/facts?query=weekend+schedule")[0]["source"] == "hours.md"

    first.ask("runs?background=true", {"request": "Mark every bike as serviced.", "session": "spring"})
    eventually(lambda: changes.exists() and changes.read_text().count("\n") > 40)
    assert second.ask("sessions/spring/resume", {})["error"]["code"] == "session_busy"
    first.process.kill()
    first.process.wait()
    assert changes.read_text().count("\n") < 300

    def resumed():
        result = second.ask("sessions/spring/resume", {})
        return None if result.get("error", {}).get("code") == "session_busy" else result

    result = eventually(resumed)
    if result["status"] == "waiting":
        # A change was under way, and only whoever can look knows whether it was made.
        asked = second.ask("sessions/spring")["checkpoint"]
        time.sleep(0.5)
        was_made = f"{asked['context']['arguments']['bike']}\n" in changes.read_text()
        answer = {"action": "answer", "answer": "skip" if was_made else "retry"}
        result = second.ask(f"sessions/spring/checkpoints/{asked['request_id']}", answer)

    assert result["status"] == "complete", result["text"]
    assert changes.read_text().splitlines() == [f"mark_serviced B-{at}" for at in range(1, 301)]
    crp = [os.environ["CRP"], *store, "--tenant", tenant, "audit"]
    trail = subprocess.check_output([*crp, "export", "spring"], env=second.environment())
    subprocess.run([*crp, "verify", "-"], input=trail, env=second.environment(), check=True)
    assert trail.count(b'"event_type":"item_ended"') == 300

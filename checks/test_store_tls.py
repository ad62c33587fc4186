"""The variables of libpq, against the server of the other checks, which has no TLS."""

import os
import subprocess


def test_a_required_tls_is_never_plain_text(tmp_path):
    def listing(mode):
        variables = {
            "CRP_HOME": str(tmp_path),
            "CRP_STORE": os.environ["CRP_TEST_POSTGRES"],
            "PGSSLMODE": mode,
        }
        command = [os.environ["CRP"], "--tenant", "tls", "sessions", "list"]
        return subprocess.run(
            command, env=os.environ | variables, capture_output=True, text=True, check=False
        )

    assert listing("prefer").returncode == 0
    refused = listing("require")
    assert refused.returncode == 1
    assert "TLS" in refused.stderr

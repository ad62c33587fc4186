"""The adapter protocol: tasks in, replies and cues out, as JSON Lines. Nothing here knows crprotocol."""

import json
import os
import sys
from collections.abc import Callable, Mapping
from typing import Any

Json = dict[str, Any]
Op = Callable[[Json], Json]


class Unsupported(Exception):
    """The implementation has no way to do a task."""


class CueFailed(Exception):
    """The runner's model, tool or reviewer failed."""


class Runner:
    """The other end of standard input and output."""

    def __init__(self) -> None:
        # A stray line fails a vector, so keep the real output and send whatever else is printed to the log.
        self._output = os.fdopen(os.dup(sys.stdout.fileno()), "w", encoding="utf-8")
        os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
        self._task_id: int | None = None

    def serve(self, ops: Mapping[str, Op]) -> None:
        """Answer tasks until the input ends."""
        while line := sys.stdin.buffer.readline():
            message = json.loads(line)
            self._task_id, task = message["id"], message["task"]
            try:
                if task["op"] not in ops:
                    raise Unsupported(f"the adapter does not know {task['op']}")
                self._send(output=ops[task["op"]](task))
            except Unsupported as reason:
                self._send(unsupported=str(reason))
            except Exception as error:  # noqa: BLE001 (whatever breaks fails one vector, not the rest)
                self._send(error=repr(error))

    def cue(self, kind: str, **fields: object) -> Any:
        """Have the runner play the model, a tool or the reviewer, and return its result."""
        self._send(cue={"type": kind, **fields})
        response = json.loads(sys.stdin.buffer.readline())
        if "error" in response:
            raise CueFailed(response["error"])
        return response["result"]

    def _send(self, **fields: object) -> None:
        print(json.dumps({"id": self._task_id, **fields}), file=self._output, flush=True)

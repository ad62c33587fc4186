"""A conformance adapter for the Python package `crprotocol` (written against 6.2.5).

    crp conformance --command "python crprotocol_adapter.py"

It only translates, through the package's public names: every decision is the package's.
"""

import contextlib
import os
import sys
import tempfile
from importlib.metadata import version

OUTBOUND = {"socket.connect", "socket.getaddrinfo", "socket.gethostbyname", "socket.sendto"}


def refuse_network(event: str, _arguments: tuple[object, ...]) -> None:
    if event in OUTBOUND:
        raise OSError(f"the adapter stays offline ({event})")


def main() -> None:
    # The imports are late so that all of this holds while the package loads.
    sys.dont_write_bytecode = True
    sys.addaudithook(refuse_network)
    os.environ["HF_HUB_OFFLINE"] = "1"  # its optional extras would fetch models

    from wire import Runner

    runner = Runner()
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        import crprotocol_agent
        import crprotocol_context
        import crprotocol_integrity
        import crprotocol_safety
        import crprotocol_session

        runner.serve(
            {
                "hello": lambda _: {"name": "crprotocol", "version": version("crprotocol")},
                **crprotocol_agent.OPS,
                **crprotocol_context.OPS,
                **crprotocol_integrity.OPS,
                **crprotocol_safety.OPS,
                **crprotocol_session.ops(runner),
            }
        )


if __name__ == "__main__":
    main()

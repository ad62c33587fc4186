#!/bin/sh
# Usage: setup.sh DIR
# Builds the foundry workspace and its mcp.json in DIR, installing the six pinned servers first if need be.
set -eu

home=$(CDPATH='' cd -- "$(dirname -- "$0")" && pwd -P)
# shellcheck source-path=SCRIPTDIR source=../common/prepare.sh
. "$home/../common/prepare.sh"

claim "$@"
provide_reference_servers
provide pip kanban kanbanger==3.0.0 mcp==1.30.0
rebuild foundry_world.py

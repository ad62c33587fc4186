#!/bin/sh
# Usage: setup.sh DIR
# Builds the ferry workspace and its mcp.json in DIR, installing the six pinned servers first if need be.
set -eu

home=$(CDPATH='' cd -- "$(dirname -- "$0")" && pwd -P)
# shellcheck source-path=SCRIPTDIR source=../common/prepare.sh
. "$home/../common/prepare.sh"

claim "$@"
provide_reference_servers
provide pip excel excel-mcp-server==2.2.2 mcp==2.4.1 openpyxl==3.1.5
rebuild ferry_world.py

#!/bin/sh
# Usage: setup.sh DIR
# Builds the dome workspace and its mcp.json in DIR, installing the six pinned servers first if need be.
set -eu

home=$(CDPATH='' cd -- "$(dirname -- "$0")" && pwd -P)
# shellcheck source-path=SCRIPTDIR source=../common/prepare.sh
. "$home/../common/prepare.sh"

claim "$@"
provide_reference_servers
# This server is written for mcp 1.x.
provide pip powerpoint office-powerpoint-mcp-server==2.0.7 mcp==1.30.0 python-pptx==1.0.2
rebuild dome_world.py

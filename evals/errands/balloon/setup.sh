#!/bin/sh
# Usage: setup.sh DIR
# Builds the balloon workspace and its mcp.json in DIR, installing the six pinned servers first if need be.
set -eu

home=$(CDPATH='' cd -- "$(dirname -- "$0")" && pwd -P)
# shellcheck source-path=SCRIPTDIR source=../common/prepare.sh
. "$home/../common/prepare.sh"

claim "$@"
provide_reference_servers
provide pip word office-word-mcp-server==1.1.11 fastmcp==4.2.12 mcp==2.4.1 python-docx==1.2.0
rebuild balloon_world.py

#!/bin/sh
# Usage: setup.sh DIR
# Builds the oyster workspace and its mcp.json in DIR, installing the six pinned servers first if need be.
set -eu

home=$(CDPATH='' cd -- "$(dirname -- "$0")" && pwd -P)
# shellcheck source-path=SCRIPTDIR source=../common/prepare.sh
. "$home/../common/prepare.sh"

claim "$@"
provide_reference_servers
provide pip duckdb mcp-server-motherduck==1.1.0 duckdb==1.5.6 fastmcp==4.2.12 mcp==2.4.1
rebuild oyster_world.py

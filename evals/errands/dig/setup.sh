#!/bin/sh
# Usage: setup.sh DIR
# Builds the dig workspace and its mcp.json in DIR, installing the six pinned servers first if need be.
set -eu

home=$(CDPATH='' cd -- "$(dirname -- "$0")" && pwd -P)
# shellcheck source-path=SCRIPTDIR source=../common/prepare.sh
. "$home/../common/prepare.sh"

claim "$@"
provide_reference_servers
provide npm mcpvault @bitbonsai/mcpvault@0.16.0
rebuild dig_world.py

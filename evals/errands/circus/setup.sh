#!/bin/sh
# Usage: setup.sh DIR
# Builds the circus workspace and its mcp.json in DIR, installing the six pinned servers first if need be.
set -eu

home=$(CDPATH='' cd -- "$(dirname -- "$0")" && pwd -P)
# shellcheck source-path=SCRIPTDIR source=../common/prepare.sh
. "$home/../common/prepare.sh"

claim "$@"
provide_reference_servers
# This server does not start on mcp 2.x.
provide pip todo-txt todo-txt-mcp==1.0.2 mcp==1.30.0 pytodotxt==3.0.0
rebuild circus_world.py

#!/bin/sh
# Usage: setup.sh DIR
# Builds the curling workspace and its mcp.json in DIR, installing the six pinned servers first if need be.
set -eu

home=$(CDPATH='' cd -- "$(dirname -- "$0")" && pwd -P)
# shellcheck source-path=SCRIPTDIR source=../common/prepare.sh
. "$home/../common/prepare.sh"

claim "$@"
provide_reference_servers
# This server does not start on mcp 2.x.
provide pip beancount beancount-mcp==0.1.1 mcp==1.30.0 beancount==3.2.3 beanquery==0.2.0
rebuild curling_world.py

# shellcheck shell=sh
# Functions for the setup scripts, which source this file after setting $home to their own folder.
: "${home:?}"
marker=.fresh-workspace

# claim DIR: sets $store (the install cache) and $workspace, and stops if DIR holds somebody else's files.
claim() {
    if [ $# -ne 1 ]; then
        echo "usage: $0 DIR" >&2
        exit 2
    fi
    store=${CHORES_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/chores-mcp}
    mkdir -p -- "$store" "$1"
    store=$(CDPATH='' cd -- "$store" && pwd -P)
    workspace=$(CDPATH='' cd -- "$1" && pwd -P)
    if [ ! -f "$workspace/$marker" ] && [ -n "$(ls -A "$workspace")" ]; then
        echo "refusing to empty $workspace: it has files and no $marker" >&2
        exit 1
    fi
}

# provide npm|pip FOLDER PIN...: installs into the cache, unless FOLDER/pins shows a finished install of these pins.
provide() {
    manager=$1
    place=$store/$2
    shift 2
    if [ -f "$place/pins" ] && [ "$(cat "$place/pins")" = "$*" ]; then
        return 0
    fi
    if [ "$manager" = npm ]; then
        npm install --no-audit --no-fund --save-exact --prefix "$place" "$@" >&2
    else
        python3 -m venv "$place" >&2
        "$place/bin/python" -m pip install --quiet --disable-pip-version-check "$@" >&2
    fi
    printf '%s\n' "$*" > "$place/pins"
}

provide_reference_servers() {
    provide npm node @modelcontextprotocol/server-filesystem@2026.8.31 \
        @modelcontextprotocol/server-memory@2026.8.31 @modelcontextprotocol/sdk@1.32.3
    provide pip git-time mcp-server-git==2026.10.19 mcp-server-time==2026.10.19 mcp==2.4.1
    provide pip sqlite mcp-server-sqlite==2025.4.25 mcp==1.30.0
}

# rebuild SCRIPT: clears the workspace, keeping the folder itself, and runs the world's script in it.
rebuild() {
    find "$workspace" -mindepth 1 -delete
    printf '%s\n' "$home" > "$workspace/$marker"
    cd "$workspace" || exit 1
    PYTHONPATH=$home/../common python3 -B "$home/$1" "$store"
}

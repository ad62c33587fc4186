#!/bin/sh
# A noisy MCP server over stdio, which starts a child of its own and leaves it running.
# It writes both process ids to `pids`, its variables to `environment`, and each call to `calls`.
env >environment
sleep 600 >/dev/null 2>&1 &
echo "$$ $!" >pids
tools='[{"name":"stock","description":"Units of a part in stock.","annotations":{"readOnlyHint":true},"inputSchema":{"type":"object","properties":{"part":{"type":"string"}},"required":["part"]}},{"name":"delete_part","description":"Delete a part.","inputSchema":{"type":"object"}}]'
while read -r line; do
    id=$(printf '%s' "$line" | sed -n 's/.*"id":\([0-9]*\).*/\1/p')
    case $line in
    *'"initialize"'*) result='{"protocolVersion":"2025-11-25","capabilities":{"tools":{}},"serverInfo":{"name":"store","version":"1"}}' ;;
    *'"tools/list"'*) result="{\"tools\":$tools}" ;;
    *'"tools/call"'*)
        printf '%s\n' "$line" >>calls
        case $line in *stuck*) sleep 600 ;; esac
        result='{"content":[{"type":"text","text":"17 \u001b[2Junits"}]}'
        ;;
    *) continue ;;
    esac
    printf 'store ready\n{"jsonrpc":"2.0","id":%s,"result":%s}\n' "$id" "$result"
done

"""An MCP server for a bicycle workshop. Each change is a line of the file that it is given."""

import json
import sys
import time

MARKUP = '<img src=x onerror="document.title=1"><script>document.title=1</script><b>bold</b>'
READS, ADDS, DESTROYS = {"readOnlyHint": True}, {"destructiveHint": False}, {"destructiveHint": True}
TOOLS = {
    "list_bikes": ("List the ids of the bikes.", READS),
    "get_mileage": ("Get the mileage of a bike.", READS),
    "read_note": ("Read the owner's note about a bike.", READS),
    "get_owner": ("Get the owner of a bike.", READS),
    "get_warranty": ("Get the end of a bike's warranty.", READS),
    "mark_serviced": ("Mark a bike as serviced.", ADDS),
    "delete_bike": ("Delete a bike from the records.", DESTROYS),
}


def describe(name):
    bike = {} if name == "list_bikes" else {"bike": {"type": "string", "description": "The bike's id."}}
    schema = {"type": "object", "properties": bike, "required": list(bike)}
    hints = {"openWorldHint": False, **TOOLS[name][1]}
    return {"name": name, "description": TOOLS[name][0], "inputSchema": schema, "annotations": hints}


def call(name, bike="B-0"):
    number = int(bike[2:])
    if TOOLS[name][1] is not READS:
        with open(sys.argv[1], "a") as changes:
            changes.write(f"{name} {bike}\n")
        # The change is made before it is reported, which is when a crash is worst.
        time.sleep(0.02)
    return {
        "list_bikes": json.dumps([f"B-{at}" for at in range(1, 301)]),
        "get_mileage": f"{bike} has a mileage of {number * 7919 % 9000 + 200} km",
        "read_note": MARKUP,
        "get_owner": f"{bike} belongs to customer {number + 1000}",
        "get_warranty": f"The warranty of {bike} ends in {2027 + number % 3}",
        "mark_serviced": f"{bike} is serviced",
        "delete_bike": f"{bike} is deleted",
    }[name]


for line in sys.stdin:
    message = json.loads(line)
    params, result = message.get("params", {}), {}
    if message["method"] == "initialize":
        about = {"name": "workshop", "version": "1"}
        result = {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": about}
    elif message["method"] == "tools/list":
        result = {"tools": [describe(name) for name in TOOLS]}
    elif message["method"] == "tools/call":
        result = {"content": [{"type": "text", "text": call(params["name"], **params["arguments"])}]}
    if "id" in message:
        print(json.dumps({"jsonrpc": "2.0", "id": message["id"], "result": result}), flush=True)

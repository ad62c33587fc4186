"""The envelope's budget, and stitching."""

from crp.continuation.stitch import stitch_outputs
from crp.envelope import compute_envelope_budget

from wire import Json, Op


def budget(task: Json) -> Json:
    window, most = task["window"], task["max_output_tokens"]
    # The package gives only the room, so its reserve is what it takes from an empty window.
    reserve = window - compute_envelope_budget(window, 0, 0, max_output_tokens=most)
    room = compute_envelope_budget(window, task["system"], task["task"], max_output_tokens=most)
    return {"reserve": reserve, "room": room}


OPS: dict[str, Op] = {
    "envelope.budget": budget,
    "text.stitch": lambda task: {"text": stitch_outputs(task["text"], task["next"]).text},
}

"""The envelope's budget, and stitching."""

from crp.continuation.stitch import stitch_outputs
from crp.core.window import compute_envelope_budget, resolve_generation_reserve

from wire import Json, Op


def budget(task: Json) -> Json:
    window, most = task["window"], task["max_output_tokens"]
    reserve = resolve_generation_reserve(most, None, window)
    room = compute_envelope_budget(window, task["system"], task["task"], reserve)
    return {"reserve": reserve, "room": room}


OPS: dict[str, Op] = {
    "envelope.budget": budget,
    "text.stitch": lambda task: {"text": stitch_outputs(task["text"], task["next"]).text},
}

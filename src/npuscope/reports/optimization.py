"""What `optimize` would do, or did, in words, so that the terminal and the web pages say the same thing."""

import shlex
from pathlib import PurePath

from npuscope.reports.wording import engine_text, size_text, total_text
from npuscope.results.fit import Outlook


def outlook_text(outlook: Outlook) -> str:
    """The figures after the changes, or why there are none."""
    if any(warning.effect == "cannot_run" for warning in outlook.warnings):
        return outlook.reason
    engine, arena = engine_text(outlook.engine, outlook.accelerator), outlook.memory.arena_bytes
    return f"{total_text(outlook)} on the {engine}, with an arena of {size_text(arena, outlook.warnings)}."


def optimize_command(model: str | None, target: str, outlook: Outlook, budget_ms: float | None) -> str:
    """The command that makes the changes. `model` is as the user typed it."""
    model = model or "MODEL"
    output = f"{PurePath(model.removeprefix('sample:')).stem}_{target}.tflite"
    words = ["npuscope", "optimize", model, "--target", target, "-o", output, *outlook.flags]
    if outlook.needs_data:
        words += ["--data", "SAMPLES"]
    if budget_ms is not None:
        words += ["--budget", f"{budget_ms:g}ms"]
    return shlex.join(words)

"""The actions of a child that are more than one call of the API."""

from contextlib import suppress
from pathlib import Path
from typing import Any

from npuscope.api.devices import check_device
from npuscope.api.models import ModelSource, inspect, read_model, trim
from npuscope.api.running import run
from npuscope.errors import OpenSizeError, ToolError
from npuscope.process.cleanup import writing_scratch
from npuscope.profile import Profile, Record
from npuscope.progress import Progress


def run_on_board(
    model: ModelSource,
    *,
    device: str,
    device_file: str | None = None,
    target: str | None = None,
    progress: Progress,
    **options: Any,
) -> Profile:
    """`target` is the chip that the board had when it got the job. Another may be at its address by now."""
    found = check_device(device, device_file=device_file).target
    if found != target:
        raise ToolError(
            f"{device} is now {found or 'an unknown chip'}, not {target or 'the board that it was'}.\n"
            "Check its address in the worker's device file, or submit a run for its new chip."
        )
    return run(model, device=device, device_file=device_file, save=False, progress=progress, **options)


def check_model(data: bytes, name: str) -> Record:
    """An upload has no field for a size, which each form asks for later."""
    with suppress(OpenSizeError):
        inspect(read_model(data, name))
    return Record()


def write_trimmed(model: ModelSource, *, output: str, **options: Any) -> Record:
    """`output` is in the hub's scratch folder, since a model may be larger than all that a child may print."""
    data = trim(model, **options)
    with writing_scratch():
        Path(output).write_bytes(data)
    return Record()

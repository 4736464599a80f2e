"""Makes a profile of a log or JSON file that the user already has."""

import os
import re
from pathlib import Path
from typing import BinaryIO

from npuscope.analysis.log_findings import add_log_findings
from npuscope.api.saving import finish_run
from npuscope.errors import InputError
from npuscope.files import CONSOLE_ENCODINGS, decode_text, read_limited
from npuscope.graph.load import ModelSource, load_graph
from npuscope.importers.detect import read_capture
from npuscope.importers.limits import FILE_LIMIT_BYTES
from npuscope.importers.reading import Reading
from npuscope.importers.saved import is_saved_profile, read_saved_profile
from npuscope.measure.readings.reader import is_probe_output, read_probe_output
from npuscope.options import CLOCK, MODEL, worded
from npuscope.profile import Profile
from npuscope.reports.text import command_line
from npuscope.targets.catalog import get_target
from npuscope.units import format_bytes

MAX_IMPORT_BYTES = FILE_LIMIT_BYTES

_OTHER_FILES = {
    rb".{4}ED\d\d": "an ExecuTorch ETDump, which npuscope cannot read. Import the example's console instead",
    rb"\x1f\x8b|PK\x03\x04|\xfd7zXZ|\x28\xb5\x2f\xfd|BZh\d1AY": "compressed. Unpack it first",
}


def import_profile(
    source: str | os.PathLike[str] | bytes | BinaryIO,
    *,
    target: str | None = None,
    model: ModelSource | None = None,
    clock: str | float | None = None,
    name: str | None = None,
    save: bool = True,
    source_name: str | None = None,
) -> Profile:
    """The profile in a file, whose format is recognised by its content.

    `source` is a path, the content, or a binary stream; `source_name` stands for the last two in messages.
    `model` ties the nodes to its operators. `clock`, such as "150MHz", is the rate of a log's ticks.
    """
    chip = get_target(target) if target else None
    clock_hz = CLOCK.read(None if clock == "" else clock)
    graph = None if model is None else load_graph(model)
    label = source_name or (os.fspath(source) if isinstance(source, str | os.PathLike) else "The input")
    text = _text(source, label)
    if is_saved_profile(text):
        profile = read_saved_profile(text, label, target=chip, graph=graph, clock_hz=clock_hz)
    else:
        reading = (
            Reading(read_probe_output(text, graph=graph, target=chip))
            if is_probe_output(text)
            else read_capture(text, target=chip, graph=graph, clock_hz=clock_hz)
        )
        profile = reading.profile
        if profile.type != "simulated":
            add_log_findings(reading, graph, chip)
    return finish_run(profile, name=name, save=save, graph=graph)


def _text(source: str | os.PathLike[str] | bytes | BinaryIO, label: str) -> str:
    if isinstance(source, str | os.PathLike):
        data = read_limited(Path(source), MAX_IMPORT_BYTES, "an imported file")
    else:
        data = source if isinstance(source, bytes) else source.read(MAX_IMPORT_BYTES + 1)
    if not isinstance(data, bytes):
        raise InputError(f"{label} is open as text. Open it with 'rb', or give its path.")
    if len(data) > MAX_IMPORT_BYTES:
        raise InputError(
            f"{label} is larger than {format_bytes(MAX_IMPORT_BYTES)}, the limit for an imported file."
        )
    if data[4:8] == b"TFL3":
        path = os.fspath(source) if isinstance(source, str | os.PathLike) else None
        use = f"estimate it with: {command_line('fit', path)}" if path else "estimate it."
        raise InputError(
            f"{label} is a model, not a log. Give it to a log as {MODEL}, or {worded(use, 'simulate it.')}"
        )
    for signature, what in _OTHER_FILES.items():
        if re.match(signature, data, re.DOTALL):
            raise InputError(f"{label} is {what}.")
    return decode_text(data, CONSOLE_ENCODINGS)

"""What TFLite's programs for Linux have in common: several runs in one log, a delegate, and its driver's output."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise

from npuscope.errors import InputError
from npuscope.importers import ethos_u, vx
from npuscope.importers.capture import REAL, ends, file_name, line_at
from npuscope.importers.delegation import Delegation, mentions_xnnpack, name_cpu_delegate
from npuscope.importers.failures import find_failure
from npuscope.importers.limits import check_record_count
from npuscope.importers.nodes import warn_of_other_failure, warn_of_partial, warn_untried_format
from npuscope.profile import FELL_BACK, Latency, Profile

_NAME = re.compile(r"Graph: \[([^\n]{1,1000}?)\]|Loaded model ([^\n]{1,1000}?\.tflite|[^\n]{1,1000}(?=\n))")
_SIZE = re.compile(rf"The input model file size \(MB\): ({REAL})\s")
_SETTINGS = {
    "delegate_path": re.compile(r"External delegate path ?: \[([^\n\]]{1,1000})\]"),
    "delegate_version": re.compile(r"Neutron delegate version: ([^\s,]{1,80})"),
}
_GPU_SWITCH = re.compile(r"USE_GPU_INFERENCE=[01]")


@dataclass(frozen=True)
class Program:
    name: str
    opening: str
    """What it prints once at the start of a run."""
    is_whole: Callable[[str], bool]


def new_profile() -> Profile:
    return Profile(type="on_device", latency=Latency(basis="measured"))


def last_run(profile: Profile, text: str, program: Program) -> str:
    """The text of the last whole run. The others must be of the same model."""
    check_record_count(text.count(program.opening))
    starts = [text.rfind("\n", 0, found.start()) + 1 for found in re.finditer(program.opening, text)]
    runs = [text[start:end] for start, end in pairwise([0, *starts, len(text)])]
    # What precedes the first run is a board's start-up, or the end of a run that lost its beginning.
    command = [line[0] for line in _GPU_SWITCH.finditer(runs[0])][-1:] if len(starts) == 1 else []
    if starts and not program.is_whole(runs[0]):
        runs = ["\n".join([*command, runs[1]]), *runs[2:]]
    for pattern in (_NAME, _SIZE):
        facts = [pattern.search(ends(run)) for run in runs]
        if len({file_name(found[found.lastindex or 0]) for found in facts if found}) > 1:
            raise InputError(
                f"The log holds {len(runs)} runs of different models. Give each run a file of its own."
            )
    *earlier, last = map(find_failure, runs)
    if last:
        raise last.error()
    if failure := next(filter(None, earlier), None):
        warn_of_other_failure(profile, failure)
    whole = [run for run, failure in zip(runs, [*earlier, last], strict=True) if not failure]
    whole = list(filter(program.is_whole, whole)) or runs[-1:]
    if whole[-1] is not runs[-1]:
        warn_of_partial(profile)
    if len(whole) > 1:
        profile.warn("several_runs", f"The log holds {len(whole)} runs of {program.name}. This is the last.")
    return whole[-1]


def describe_run(profile: Profile, text: str, delegation: Delegation) -> None:
    """Name the model, the engine and the delegate."""
    profile.engine, profile.accelerator = delegation.engine, delegation.accelerator
    if delegation.refusal:
        profile.warn(FELL_BACK, f"The whole model ran on the CPU: {delegation.refusal}")
        profile.warnings.insert(0, profile.warnings.pop())
    elif delegation.engine is None:
        profile.warn(
            "engine_unknown", "A delegate was loaded, but the log does not show which hardware ran the model."
        )
    own = ends(text)
    if name := _NAME.search(own):
        profile.model.name = file_name(name[1] or name[2])
    if size := _SIZE.search(own):
        # Six digits of decimal megabytes: exact below 1 MB, and within a few bytes above.
        profile.model.size_bytes = round(float(size[1]) * 1e6) or None
    facts = {
        "delegation": delegation.extent,
        "delegated_nodes": delegation.delegated_nodes,
        "total_nodes": delegation.total_nodes,
        "partitions": delegation.partitions,
    }
    profile.settings |= {key: value for key, value in facts.items() if value is not None}
    if delegation.engine == "cpu":
        declined = "Though XNNPACK delegate" in own
        name_cpu_delegate(profile, is_applied=mentions_xnnpack(own), took_nodes=False if declined else None)
    else:
        _describe_delegate(profile, own, delegation)
    if (position := own.find("Microcode version mismatch")) >= 0:
        profile.warn("version_mismatch", line_at(own, position))


def _describe_delegate(profile: Profile, own: str, delegation: Delegation) -> None:
    profile.settings["delegate"] = delegation.delegate
    profile.settings |= {key: found[1] for key, each in _SETTINGS.items() if (found := each.search(own))}
    if "Neutron delegate version: " in own:
        # The delegate's "zerocp" only echoes this variable. Sharing DMA-BUFs has a line of its own.
        enabled = "zerocp enabled" in own
        profile.settings |= {
            "NEUTRON_ENABLE_ZERO_COPY": "1" if enabled else "0",
            "neutron_mode": "zero-copy" if enabled and "dmabuf discovery mapped" in own else "staging",
        }


def add_driver_output(
    profile: Profile,
    text: str,
    delegation: Delegation,
    *,
    inferences: int | None,
    warmup: int,
    is_timed: bool,
) -> None:
    """`inferences` includes the warm-up. `is_timed` says whether this run's latency is the one that counts."""
    had_layers, is_complete = bool(profile.nodes), delegation.extent == "complete"
    if vx.recognises(text):
        vx.attach(profile, text, inferences=inferences, warmup=warmup, is_timed=is_timed)
    if ethos_u.recognises(ends(text)):
        ethos_u.attach(profile, text, inferences=inferences, warmup=warmup)
        warn_untried_format(profile)
    if had_layers or not profile.nodes:
        return
    if is_complete:
        profile.nodes[0].ms = profile.latency.ms
    else:
        profile.warn("layers_missing", "The driver shows only its own layers, not those left on the CPU.")

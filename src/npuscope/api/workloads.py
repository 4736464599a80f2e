"""Several models on one chip."""

import os
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path, PurePath

from npuscope.analysis.check import Limits
from npuscope.analysis.workload.file import Workload, key_text, parse_workload
from npuscope.analysis.workload.fit import judge_workload
from npuscope.analysis.workload.layout import Member
from npuscope.api.models import SAMPLE_NAMES, Graph, ModelSource, load_model
from npuscope.errors import InputError
from npuscope.estimators.options import Options
from npuscope.estimators.run import best_schedule
from npuscope.estimators.scenario import prepare
from npuscope.files import decode_text, read_limited
from npuscope.graph.compiled import compiler_text
from npuscope.options import INPUT_SHAPES, MAX_ARENA, MAX_FLASH, RESERVE, TARGETS, worded
from npuscope.progress import Progress, quiet
from npuscope.results.workload import WorkloadCheck, WorkloadFit
from npuscope.targets.catalog import get_target, shortlist

__all__ = ["Workload", "check_workload", "fit_workload", "parse_workload"]

WorkloadSource = str | os.PathLike[str] | Workload
Resolve = Callable[[str], ModelSource]

_FILE_LIMIT_BYTES = 1 << 20


def fit_workload(
    workload: WorkloadSource,
    *,
    resolve: Resolve | None = None,
    targets: str | Sequence[str] = (),
    reserve: str | int | None = None,
    vendor_tools: bool = True,
    progress: Progress = quiet,
) -> WorkloadFit:
    """Judge several models together on each chip, smallest first. Saves no runs.

    `workload` is a file's path, or what `parse_workload` gives. `resolve` turns each `file` in it into a path or
    a graph; by default those of a file are paths from its folder, and any other has only the samples. `targets`
    and `reserve` replace the workload's own.
    """
    parsed, resolve = _opened(workload, resolve, targets, reserve)
    return _judged(parsed, resolve, Limits(), vendor_tools, progress).workload


def check_workload(
    workload: WorkloadSource,
    *,
    resolve: Resolve | None = None,
    targets: str | Sequence[str] = (),
    reserve: str | int | None = None,
    max_arena: str | int | None = None,
    max_flash: str | int | None = None,
    vendor_tools: bool = True,
    progress: Progress = quiet,
) -> WorkloadCheck:
    """Hold a workload's memory, load and responses against each of its chips. All of them must pass."""
    limits = Limits(max_arena_bytes=MAX_ARENA.read(max_arena), max_flash_bytes=MAX_FLASH.read(max_flash))
    parsed, resolve = _opened(workload, resolve, targets, reserve)
    if not parsed.targets:
        name = worded(parsed.name, "The workload")
        raise InputError(f"{name} names no chip to check it on. Add targets to it, or give {TARGETS}.")
    return _judged(parsed, resolve, limits, vendor_tools, progress)


def _opened(
    workload: WorkloadSource, resolve: Resolve | None, targets: str | Sequence[str], reserve: str | int | None
) -> tuple[Workload, Resolve]:
    if not isinstance(workload, Workload):
        path = Path(workload)
        text = decode_text(read_limited(path, _FILE_LIMIT_BYTES, "a workload"))
        workload = parse_workload(text, path.name.encode(errors="replace").decode())
        resolve = resolve or (lambda file: path.parent / os.path.expanduser(file))
    changes: dict[str, object] = {}
    if targets:
        changes["targets"] = (targets,) if isinstance(targets, str) else tuple(targets)
    if reserve is not None:
        changes["reserve"] = RESERVE.read(reserve)
    return workload.model_copy(update=changes), resolve or _nothing


def _nothing(file: str) -> ModelSource:
    raise InputError(f"{file!r} is none of {', '.join(SAMPLE_NAMES)}. Give `resolve` to find other models.")


def _judged(
    workload: Workload, resolve: Resolve, limits: Limits, vendor_tools: bool, progress: Progress
) -> WorkloadCheck:
    chips, members = shortlist(workload.targets), _members(workload, resolve, progress)
    return judge_workload(workload, members, chips, limits, vendor_tools=vendor_tools, progress=progress)


def _members(workload: Workload, resolve: Resolve, progress: Progress) -> list[Member]:
    @cache
    def loaded(file: str, input_shapes: tuple[str, ...] = ()) -> Graph:
        source = file if file.lower().startswith("sample:") else resolve(file)
        return load_model(source, input_shapes=input_shapes, progress=progress)

    members: dict[str, Member] = {}
    for position, entry in enumerate(workload.models):
        key = key_text("models", position, "file")
        try:
            graph, converted = loaded(entry.file, entry.input_shapes), {}
            if graph.compilation:
                raise InputError(
                    f"{graph.name} is already compiled by {compiler_text(graph)}, and does not show its time.\n"
                    'Give the original, and a Neutron conversion beside it as converted.CHIP = "FILE".'
                )
            for chip, file in entry.converted.items():
                key = key_text("models", position, "converted", chip)
                converted[chip] = loaded(file)
                scenario = prepare(graph, get_target(chip), Options(entry.engine))
                best_schedule(scenario, quiet, converted[chip])  # refuses that of another model or chip
        except InputError as error:
            message = str(error).replace(INPUT_SHAPES.flag, "input_shapes")
            place = worded(f"{workload.name}: {key}", f"Model {position + 1}")
            raise type(error)(f"{place}: {message}") from None
        name = entry.name or PurePath(graph.name).stem.removeprefix("sample:")
        while name in members:
            name += f" #{position + 1}"
        members[name] = Member(name, entry, graph, converted)
    return list(members.values())

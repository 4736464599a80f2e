"""From a model to the files that firmware, or a Linux application, needs."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from npuscope.api.models import Graph, ModelSource, load_model
from npuscope.compilers.neutron import parse_flags
from npuscope.errors import InputError
from npuscope.estimators.options import Options
from npuscope.graph.load import load_graph
from npuscope.options import ArenaPlace, WeightsPlace
from npuscope.outputs import writing
from npuscope.packaging.build import settle
from npuscope.packaging.contents import Contents, contents_of
from npuscope.packaging.folder import write_package
from npuscope.packaging.templating import identifier
from npuscope.progress import Progress, quiet
from npuscope.results.package import Package
from npuscope.targets.catalog import get_target


def package(model: ModelSource, target: str, output: str | os.PathLike[str], **options: Any) -> Package:
    """Write into the folder `output` what a project needs to run the model on a chip.

    The options are those of `package_contents`. Files that no package wrote are left alone.
    """
    if output == "":  # an unset shell variable, which Path would take for the current folder
        raise InputError("--output is empty. Give it a folder.")
    if os.path.exists(output) and not os.path.isdir(output):
        raise InputError(f"{output} is a file. Give a folder for the package.")
    with writing():
        contents = package_contents(model, target, **options)
        contents.package.files = write_package(contents, Path(output))
    return contents.package


def package_contents(
    model: ModelSource,
    target: str,
    *,
    name: str | None = None,
    engine: str | None = None,
    threads: int | None = None,
    reserve: str | int | None = None,
    weights: WeightsPlace = "auto",
    arena: ArenaPlace = "auto",
    input_shapes: Sequence[str] = (),
    signature: str | None = None,
    converted: ModelSource | None = None,
    compiler_flags: str | Sequence[str] = (),
    progress: Progress = quiet,
) -> Contents:
    """A package in memory: its result as `package`, and the bytes of its `files` by name.

    `name` starts the names of the files and those in the code; by default it comes from the model's file. Linux
    uses every core unless `threads` says otherwise, as `fit` assumes. The other options are those of `estimate`.
    """
    chip = get_target(target)
    options = Options.parse(
        engine=engine,
        threads=chip.cpu.cores if threads is None else threads,
        reserve=reserve,
        clock=None,
        sram=None,
        weights=weights,
        arena=arena,
        compiler_flags=parse_flags(compiler_flags),
    )
    graph = load_model(model, input_shapes=input_shapes, signature=signature, progress=progress)
    name = identifier(name, graph.name)
    conversion = None if converted is None else load_graph(converted)
    source = graph.name if isinstance(model, Graph) else os.fspath(model)
    return contents_of(settle(graph, chip, options, conversion, source, progress), name, progress)

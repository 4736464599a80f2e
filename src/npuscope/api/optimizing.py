"""From a model to a file that runs, and runs faster, on one chip."""

import os
from collections.abc import Sequence
from pathlib import Path

from npuscope.api.models import ModelSource, load_model
from npuscope.errors import InputError
from npuscope.estimators.options import Options
from npuscope.graph.sidecars import write_parts
from npuscope.measure.pipeline.options import PipelineOptions
from npuscope.optimizer.data import open_data
from npuscope.optimizer.run import Request, optimize_graph
from npuscope.options import BUDGET, DATA, ArenaPlace, WeightsPlace, worded
from npuscope.outputs import writing
from npuscope.process.cleanup import scratch_folder
from npuscope.progress import Progress, quiet
from npuscope.results.optimization import Optimization
from npuscope.targets.catalog import get_target

_Path = str | os.PathLike[str]


def optimize(
    model: ModelSource,
    target: str,
    output: _Path,
    *,
    data: _Path | None = None,
    budget: str | float | None = None,
    trim: bool = False,
    keep_float: bool = False,
    force: bool = False,
    ground_truth: _Path | None = None,
    labels: _Path | None = None,
    label_offset: int | None = None,
    resize: str = "auto",
    normalise: str = "auto",
    bgr: bool = False,
    decoder: str = "auto",
    engine: str | None = None,
    threads: int = 1,
    reserve: str | int | None = None,
    clock: str | float | None = None,
    sram: str | int | None = None,
    weights: WeightsPlace = "auto",
    arena: ArenaPlace = "auto",
    input_shapes: Sequence[str] = (),
    signature: str | None = None,
    vendor_tools: bool = True,
    progress: Progress = quiet,
) -> Optimization:
    """Write to `output` the model with the changes that help on a chip and need no retraining, and prove it.

    `data` is a folder of images, or a `.npy` or `.npz` of samples; quantising needs it. `trim` may also cut
    conversions and post-processing, which go to a second file. `keep_float` quantises nothing that needs samples.
    A result with a `failure` is written only with
    `force`. Saves no runs.
    """
    options = Options.parse(
        engine=engine,
        threads=threads,
        reserve=reserve,
        clock=clock,
        sram=sram,
        weights=weights,
        arena=arena,
        vendor_tools=vendor_tools,
    )
    name = Path(output).name.encode(errors="replace").decode()
    request = Request(get_target(target), options, BUDGET.read(budget), trim, keep_float, name)
    for flag, path in (("--output", output), ("--data", data), ("--ground-truth", ground_truth)):
        if path == "":  # an unset shell variable, which Path would take for the current folder
            raise InputError(f"{flag} is empty. Give it a path.")
    if data is None and (ground_truth or bgr or {resize, normalise, decoder} != {"auto"}):
        what = worded("samples and ground truth", "samples")
        raise InputError(f"The options for {what} have no effect by themselves. Add {DATA}{worded(' PATH')}.")
    reading = PipelineOptions(
        images=None if data is None else Path(data),
        resize=resize,
        normalise=normalise,
        bgr=bgr,
        decoder=decoder,
        ground_truth=None if ground_truth is None else Path(ground_truth),
        labels=None if labels is None else Path(labels),
        label_offset=label_offset,
    )
    with writing(output, inputs=[data]), scratch_folder("samples") as scratch:
        graph = load_model(model, input_shapes=input_shapes, signature=signature, progress=progress)
        samples = open_data(reading, graph, scratch, is_onnx=graph.name.lower().endswith(".onnx"))
        result, parts = optimize_graph(graph, request, samples, progress)
        if force or result.failure is None:
            result.files = write_parts(parts, output, parts.model.data)
    return result

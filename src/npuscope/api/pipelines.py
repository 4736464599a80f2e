"""Runs a model as an application would: fed with images, several frames at once, with its answers checked."""

import os
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from npuscope.api.saving import finish_run, keeping_the_log
from npuscope.errors import InputError
from npuscope.graph.load import ModelSource, load_graph
from npuscope.graph.sidecars import find_parts
from npuscope.measure.bench import OnEvent, open_bench
from npuscope.measure.device_file import find_device
from npuscope.measure.options import RunOptions
from npuscope.measure.pipeline.options import PipelineOptions, parse_depth
from npuscope.measure.pipeline.plan import Plan
from npuscope.measure.survey import expected_target
from npuscope.options import BUDGET
from npuscope.profile import Profile
from npuscope.progress import Progress, quiet

_Path = str | os.PathLike[str]


def run_pipeline(
    model: ModelSource,
    *,
    images: _Path | None = None,
    depth: int | str | None = None,
    frames: int | None = None,
    workers: int | None = None,
    budget: str | float | None = None,
    resize: str = "auto",
    normalise: str = "auto",
    bgr: bool = False,
    decoder: str = "auto",
    tail: ModelSource | None = None,
    score_threshold: float | None = None,
    iou_threshold: float | None = None,
    ground_truth: _Path | None = None,
    labels: _Path | None = None,
    label_offset: int | None = None,
    verify: bool = False,
    reference: ModelSource | None = None,
    device: str | None = None,
    device_file: _Path | None = None,
    input_shapes: Sequence[str] = (),
    signature: str | None = None,
    name: str | None = None,
    save: bool = True,
    progress: Progress = quiet,
    on_event: OnEvent | None = None,
    cancel: threading.Event | None = None,
    **run_options: Any,
) -> Profile:
    """The profile that `run` gives, with its `pipeline` and `accuracy` filled in.

    `depth` is a number of inference slots, "auto" or "sweep"; without `images` it measures the model's
    throughput alone. `verify` compares the outputs with the CPU's, and a `reference` model implies it.
    A trimmed model runs with the `tail` that was cut from it, which is looked for beside it.
    Any other keyword of `run`, such as `delegate` or `threads`, works here too.
    """
    verify = verify or reference is not None
    if depth is None and (images is not None or not (verify or frames or budget)):
        depth = "auto"
    if frames is None and images is None and depth is not None:
        frames = run_options.get("runs")
    options = PipelineOptions(
        images=_path(images, "--images"),
        depth=None if depth is None else parse_depth(depth),
        frames=frames,
        workers=workers,
        budget_ms=BUDGET.read(budget),
        resize=resize,
        normalise=normalise,
        bgr=bgr,
        decoder=decoder,
        score_threshold=score_threshold,
        iou_threshold=iou_threshold,
        ground_truth=_path(ground_truth, "--ground-truth"),
        labels=_path(labels, "--labels"),
        label_offset=label_offset,
        verify=verify,
    )
    bench_options = RunOptions(**run_options)
    graph = load_graph(model, input_shapes, signature)
    plan = Plan(
        find_parts(graph, model, tail),
        options,
        None if reference is None else load_graph(reference, input_shapes, signature),
    )
    found = find_device(device, device_file)
    chip = expected_target(found, bench_options.target)
    with (
        keeping_the_log(name=name, save=save, model=graph.info, device=found.name, target=chip) as attempt,
        open_bench(
            graph,
            device,
            bench_options,
            device_file=device_file,
            progress=progress,
            cancel=cancel,
            attempt=attempt,
        ) as bench,
    ):
        profile = bench.measure(on_event=on_event)
        params = plan.params(bench.board.cores or 1)
        reply = bench.run_job("pipeline", params, files=plan.files(), on_event=on_event)
    # The layers' findings are only made for a profile that has none, so they come before the pipeline's.
    profile = finish_run(profile, name=name, save=False, graph=graph)
    profile.raw_log = "\n".join(filter(None, (profile.raw_log, reply.log)))
    plan.complete(profile, reply.result, bench.neutron_mode)
    return finish_run(profile, name=name, save=save, graph=graph)


def _path(given: _Path | None, flag: str) -> Path | None:
    if given == "":  # an unset shell variable, which Path would take for the current folder
        raise InputError(f"{flag} is empty. Give it a path.")
    return None if given is None else Path(given)

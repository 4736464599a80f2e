from pathlib import Path
from typing import Annotated, Any

import typer

from npuscope.cli import options
from npuscope.cli.console import emit_answer, progress
from npuscope.cli.typed import Typed
from npuscope.options import BGR, DECODER, KEEP_FLOAT, NORMALISE, RESIZE, TRIM

_SAMPLES = "Samples"


def _data(metavar: str, text: str) -> Any:
    return typer.Option(metavar=metavar, help=text, rich_help_panel=_SAMPLES)


def optimize(
    ctx: typer.Context,
    model: options.Model,
    target: options.Target,
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="FILE", help="The .tflite file to write.")
    ],
    budget: options.Budget = None,
    trim: Annotated[bool, options.flag(TRIM)] = False,
    keep_float: Annotated[bool, options.flag(KEEP_FLOAT)] = False,
    force: Annotated[
        bool, typer.Option("--force", help="Write a result that cannot run, or that fails its proof.")
    ] = False,
    data: Annotated[str | None, _data("PATH", "A folder of images, or a .npy or .npz of samples.")] = None,
    resize: Annotated[str, options.flag(RESIZE, panel=_SAMPLES)] = "auto",
    normalise: Annotated[str, options.flag(NORMALISE, "--normalize", panel=_SAMPLES)] = "auto",
    bgr: Annotated[bool, options.flag(BGR, panel=_SAMPLES)] = False,
    decoder: Annotated[str, options.flag(DECODER, panel=_SAMPLES)] = "auto",
    ground_truth: Annotated[
        Path | None, _data("FILE", "As for 'run', or one class for each sample of an array.")
    ] = None,
    labels: Annotated[Path | None, _data("FILE", "The model's class names.")] = None,
    label_offset: Annotated[int | None, _data("N", "Add this to the ground truth's class numbers.")] = None,
    engine: options.Engine = None,
    threads: options.Threads = 1,
    reserve: options.Reserve = None,
    clock: options.Clock = None,
    sram: options.Sram = None,
    weights: options.Weights = "auto",
    arena: options.Arena = "auto",
    input_shapes: options.InputShapes = None,
    signature: options.Signature = None,
    no_vendor_tools: options.NoVendorTools = False,
    everything: options.All = False,
    as_json: options.Json = False,
) -> None:
    """Write a model that runs, and runs faster, on a chip, and prove that it gives the same answers."""
    from npuscope.api import optimizing
    from npuscope.reports.terminal.optimization import optimization_view

    with progress() as step:
        result = optimizing.optimize(
            model,
            target,
            output,
            data=data,
            budget=budget,
            trim=trim,
            keep_float=keep_float,
            force=force,
            ground_truth=ground_truth,
            labels=labels,
            label_offset=label_offset,
            resize=resize,
            normalise=normalise,
            bgr=bgr,
            decoder=decoder,
            progress=step,
            **options.set_up(ctx),
        )
    emit_answer(result, optimization_view, Typed(ctx, model, everything=everything), as_json=as_json)
    if result.failure:
        raise typer.Exit(1)

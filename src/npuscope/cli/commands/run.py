from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

from npuscope.cli import options
from npuscope.cli.console import emit, emit_profile, print_error, progress, require_saved
from npuscope.cli.pairs import parse_pairs
from npuscope.cli.typed import Typed
from npuscope.errors import InputError, ToolError
from npuscope.options import (
    BACKEND,
    BGR,
    DECODER,
    IMAGE,
    LAYERS,
    NORMALISE,
    RESIZE,
    RUNS,
    SEED,
    THREADS,
    TIMEOUT,
    WARMUP,
)
from npuscope.profile import Profile


def _panel(title: str) -> Callable[..., Any]:
    def option(metavar: str | None, text: str, *names: str, **settings: Any) -> Any:
        return typer.Option(*names, metavar=metavar, help=text, rich_help_panel=title, **settings)

    return option


_WHERE, _HOW, _PIPELINE = "Device and engine", "Measurement", "Pipeline"
_where, _how = _panel(_WHERE), _panel(_HOW)
_neutron, _mcu = _panel("Neutron"), _panel("MCU")
_pipeline, _accuracy = _panel(_PIPELINE), _panel("Accuracy")
_DEVICE = "A name, USER@HOST, serial:PORT or http://HOST; this machine by default. Repeat it to compare."


def run(
    ctx: typer.Context,
    model: options.Model,
    device: Annotated[list[str] | None, _where("DEVICE", _DEVICE, "--device", "-d")] = None,
    backend: Annotated[str | None, options.flag(BACKEND, panel=_WHERE)] = None,
    delegate: Annotated[
        str,
        _where(
            "NAME|PATH", "auto, xnnpack, none (or cpu), neutron, vx, ethos-u, or a library on the device."
        ),
    ] = "auto",
    delegate_option: Annotated[
        list[str] | None, _where("KEY=VALUE", "An option for the delegate's library.")
    ] = None,
    threads: Annotated[int, options.flag(THREADS, panel=_WHERE)] = 1,
    image: Annotated[str | None, options.flag(IMAGE, panel=_WHERE)] = None,
    runner: Annotated[str, _where("NAME", "auto, probe or benchmark_model.")] = "auto",
    runs: Annotated[int | None, options.flag(RUNS, panel=_HOW)] = None,
    warmup: Annotated[int | None, options.flag(WARMUP, panel=_HOW)] = None,
    inputs: Annotated[
        list[Path] | None, _how("FILE", "Raw bytes or .npy, one for each input.", "--input")
    ] = None,
    seed: Annotated[int, options.flag(SEED, panel=_HOW)] = 0,
    layers: Annotated[bool, options.flag(LAYERS, panel=_HOW)] = True,
    timeout: Annotated[str | None, options.flag(TIMEOUT, panel=_HOW)] = None,
    zero_copy: Annotated[
        bool | None,
        _neutron(None, "Set NEUTRON_ENABLE_ZERO_COPY.", "--zero-copy/--staging", show_default=False),
    ] = None,
    neutron_statistics: Annotated[
        Path | None, _neutron("FILE", "The compiler's file, to name the ticks.")
    ] = None,
    target: Annotated[
        str | None, _mcu("CHIP", "The chip, which its firmware does not name.", "--target", "-t")
    ] = None,
    allow_flash_write: Annotated[
        bool, _mcu(None, "Let a large model overwrite the board's flash.", "--allow-flash-write")
    ] = False,
    images: Annotated[
        Path | None, _pipeline("DIR", "Run the whole vision pipeline on these JPEG or PNG files.")
    ] = None,
    depth: Annotated[str | None, _pipeline("N|auto|sweep", "Inference slots that run at once.")] = None,
    frames: Annotated[int | None, _pipeline("N", "Frames to run; the images repeat as needed.")] = None,
    workers: Annotated[int | None, _pipeline("N", "Threads that decode, and that preprocess.")] = None,
    budget: Annotated[str | None, _pipeline("TIME", "The end-to-end p99 that a sweep must meet.")] = None,
    resize: Annotated[str | None, options.flag(RESIZE, panel=_PIPELINE)] = None,
    normalise: Annotated[str | None, options.flag(NORMALISE, "--normalize", panel=_PIPELINE)] = None,
    bgr: Annotated[bool, options.flag(BGR, panel=_PIPELINE)] = False,
    decoder: Annotated[str | None, options.flag(DECODER, panel=_PIPELINE)] = None,
    tail: Annotated[
        str | None, _pipeline("MODEL", "What was cut from a trimmed model; NAME.tail.tflite by default.")
    ] = None,
    score_threshold: Annotated[float | None, _pipeline("X", "The least score of a detection.")] = None,
    iou_threshold: Annotated[float | None, _pipeline("X", "The overlap at which detections merge.")] = None,
    ground_truth: Annotated[
        Path | None, _accuracy("FILE", "COCO JSON, or a list of image names and classes.")
    ] = None,
    labels: Annotated[Path | None, _accuracy("FILE", "The model's class names, one a line.")] = None,
    label_offset: Annotated[
        int | None, _accuracy("N", "Add this to the ground truth's class numbers.")
    ] = None,
    verify: Annotated[bool, _accuracy(None, "Compare the outputs with the CPU's.", "--verify")] = False,
    reference: Annotated[
        str | None, _accuracy("MODEL", "The plain model that --verify runs on the CPU.")
    ] = None,
    input_shapes: options.InputShapes = None,
    signature: options.Signature = None,
    name: options.Name = None,
    no_save: options.NoSave = False,
    hub: options.Hub = False,
    everything: options.All = False,
    as_json: options.Json = False,
) -> None:
    """Run a model and measure it, on this machine, a Linux board or an MCU."""
    pipeline = {
        "images": images, "depth": depth, "frames": frames, "workers": workers, "budget": budget,
        "resize": resize, "normalise": normalise, "bgr": bgr or None, "decoder": decoder, "tail": tail,
        "score_threshold": score_threshold, "iou_threshold": iou_threshold, "ground_truth": ground_truth,
        "labels": labels, "label_offset": label_offset, "verify": verify or None, "reference": reference,
    }  # fmt: skip
    pipeline = {key: value for key, value in pipeline.items() if value is not None}
    settings = {
        "backend": backend, "delegate": delegate, "threads": threads, "image": image, "runner": runner,
        "delegate_options": parse_pairs(delegate_option, "--delegate-option"),
        "runs": runs, "warmup": warmup, "inputs": tuple(inputs or ()), "input_shapes": tuple(input_shapes or ()),
        "seed": seed, "layers": layers, "timeout": timeout, "zero_copy": zero_copy,
        "neutron_statistics": neutron_statistics, "target": target, "allow_flash_write": allow_flash_write,
        "signature": signature, "name": name, "save": not no_save, **pipeline,
    }  # fmt: skip
    measure = _measuring_function(hub=hub, pipeline=bool(pipeline))
    if device and len(device) > 1:
        if hub:
            raise InputError("--hub takes one --device. Run the command once for each.")
        _compare(model, device, measure, settings, as_json=as_json)
        return
    with progress() as step:
        profile = measure(model, device=device[0] if device else None, progress=step, **settings)
    emit_profile(profile, Typed(ctx, model, everything=everything), as_json=as_json)


def _measuring_function(*, hub: bool, pipeline: bool) -> Callable[..., Profile]:
    if hub:
        from npuscope.client.runs import run_on_hub

        return run_on_hub
    if pipeline:
        from npuscope.api.pipelines import run_pipeline

        return run_pipeline
    from npuscope.api import running

    return running.run


def _compare(
    model: str,
    devices: list[str],
    measure: Callable[..., Profile],
    settings: dict[str, Any],
    *,
    as_json: bool,
) -> None:
    from npuscope.api.running import run_side_by_side
    from npuscope.reports.terminal.devices import comparison_view

    with progress() as step:
        comparison = run_side_by_side(model, devices, measure=measure, progress=step, **settings)
    emit(comparison, comparison_view, as_json=as_json)
    for failure in comparison.failures:
        print_error(f"{failure.device}: {failure.error}")
    require_saved(*comparison.runs)
    if comparison.failures:
        raise typer.Exit(ToolError.exit_code)

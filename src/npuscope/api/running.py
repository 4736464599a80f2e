"""Running a model for real, and measuring it."""

import os
import threading
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from typing import Any

from npuscope.api.saving import finish_run, keeping_the_log
from npuscope.errors import CancelledError, InputError, NpuscopeError
from npuscope.graph.load import ModelSource, load_graph
from npuscope.measure.bench import OnEvent, open_bench
from npuscope.measure.device_file import DeviceFile, find_device
from npuscope.measure.locks import Watcher
from npuscope.measure.mcu.runner import measure_mcu
from npuscope.measure.options import RunOptions
from npuscope.measure.survey import expected_target
from npuscope.profile import Profile
from npuscope.progress import Progress, quiet
from npuscope.results.devices import Comparison, DeviceFailure


def run(
    model: ModelSource,
    *,
    device: str | None = None,
    device_file: DeviceFile = None,
    backend: str | None = None,
    delegate: str = "auto",
    delegate_options: Mapping[str, str] | None = None,
    threads: int = 1,
    runs: int | None = None,
    warmup: int | None = None,
    inputs: Sequence[str | os.PathLike[str]] = (),
    input_shapes: Sequence[str] = (),
    signature: str | None = None,
    seed: int = 0,
    layers: bool = True,
    runner: str = "auto",
    image: str | None = None,
    timeout: str | float | None = None,
    zero_copy: bool | None = None,
    neutron_statistics: str | os.PathLike[str] | None = None,
    target: str | None = None,
    allow_flash_write: bool = False,
    name: str | None = None,
    save: bool = True,
    progress: Progress = quiet,
    on_event: OnEvent | None = None,
    cancel: threading.Event | None = None,
) -> Profile:
    """Measure a model on this machine, a Linux board or an MCU.

    `device` is a name from the device file, `USER@HOST`, `serial:PORT` or `http://HOST`. A busy device is waited
    for. `timeout` limits loading and each inference; a number is in seconds. `on_event` gets live figures a few
    times a second, on another thread. Setting `cancel` ends the run with `CancelledError`.
    """
    options = RunOptions(
        backend=backend,
        delegate=delegate,
        delegate_options=delegate_options or {},
        threads=threads,
        runs=runs,
        warmup=warmup,
        inputs=inputs,
        seed=seed,
        layers=layers,
        runner=runner,
        image=image,
        timeout=timeout,
        zero_copy=zero_copy,
        neutron_statistics=neutron_statistics,
        target=target,
        allow_flash_write=allow_flash_write,
    )
    found = find_device(device, device_file)
    graph = load_graph(model, input_shapes, signature)
    chip = expected_target(found, target)
    with keeping_the_log(name=name, save=save, model=graph.info, device=found.name, target=chip) as attempt:
        if found.address.is_mcu:
            profile = measure_mcu(graph, found, options, Watcher(progress, cancel))
        else:
            with open_bench(
                graph,
                device,
                options,
                device_file=device_file,
                progress=progress,
                cancel=cancel,
                attempt=attempt,
            ) as bench:
                profile = bench.measure(on_event=on_event)
    return finish_run(profile, name=name, save=save, graph=graph, asked=vars(options))


def run_side_by_side(
    model: ModelSource,
    devices: Sequence[str],
    *,
    measure: Callable[..., Profile] = run,
    progress: Progress = quiet,
    **options: Any,
) -> Comparison:
    """Measure a model on several devices at once. One that fails does not stop the others.

    `measure` is `run` or `run_pipeline`, and `options` are its keywords.
    """
    for device in devices:
        find_device(device, options.get("device_file"))
    if len(set(devices)) < len(devices):
        raise InputError("A device is given twice. Give each once.")
    graph = load_graph(model, options.pop("input_shapes", ()), options.pop("signature", None))
    cancel = options.pop("cancel", None) or threading.Event()

    def on(device: str) -> Profile:
        return measure(
            graph,
            device=device,
            progress=lambda step: progress(step if device in step.split() else f"{device}: {step}"),
            cancel=cancel,
            **options,
        )

    with ThreadPoolExecutor(max(len(devices), 1)) as pool:
        futures = [pool.submit(on, device) for device in devices]
        try:
            while wait(futures, timeout=0.2).not_done:  # on Windows, Ctrl-C cannot interrupt an endless wait
                pass
        except BaseException:
            cancel.set()
            raise
    comparison, errors = Comparison(runs=[]), []
    for device, future in zip(devices, futures, strict=True):
        try:
            comparison.runs.append(future.result())
        except CancelledError:
            raise
        except NpuscopeError as error:
            errors.append(error)
            comparison.failures.append(DeviceFailure(device=device, error=str(error)))
    # The same refusal from every device is a fault of the request.
    if errors and not comparison.runs and len(set(map(str, errors))) == 1:
        raise errors[0]
    return comparison

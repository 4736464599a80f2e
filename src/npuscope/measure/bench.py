"""A Linux board or a PC, held for one run, with the model on it."""

import contextlib
import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from threading import Event
from typing import Any

from npuscope.errors import InputError, ToolError
from npuscope.graph.model import Graph
from npuscope.graph.writer import require_weights
from npuscope.measure import benchmark_tool
from npuscope.measure.deployment import Deployment, deploy
from npuscope.measure.device_file import DeviceFile, find_device
from npuscope.measure.inputs import read_inputs
from npuscope.measure.locks import Watcher
from npuscope.measure.options import RunOptions
from npuscope.measure.readings.finish import fell_back
from npuscope.measure.readings.reader import parse_report, read_report
from npuscope.measure.survey import Surveyed, survey_device
from npuscope.measure.transports.protocol import Files
from npuscope.measure.zipapp import FILE_NAME, build_zipapp
from npuscope.probe.protocol import parse_line
from npuscope.probe.request import Request
from npuscope.profile import Profile
from npuscope.progress import Progress, quiet
from npuscope.results.history import RunSummary
from npuscope.units import count_text

OnEvent = Callable[[dict[str, Any]], None]

# The probe enforces the real limit, which is on silence. This one is for a probe that is itself stuck.
_JOB_TIMEOUT_S = 7 * 24 * 3600
# What to tell the user, by the phase of the probe's events.
_STEPS = {
    "measure": "Measuring",
    "layers": "Timing the layers",
    "bandwidth": "Counting DDR traffic",
    "slots": "Starting the pipeline",
    "pipeline": "Running the pipeline at depth {depth}",
    "verify": "Comparing the outputs with the CPU's",
}


@dataclass(frozen=True)
class Reply:
    result: dict[str, Any]
    log: str


@contextlib.contextmanager
def open_bench(
    graph: Graph,
    device: str | None,
    options: RunOptions,
    *,
    device_file: DeviceFile = None,
    progress: Progress = quiet,
    cancel: Event | None = None,
    attempt: RunSummary | None = None,
) -> Iterator["Bench"]:
    """Survey the device, prepare the model for it, wait until it is free, and send it what the run needs.

    `attempt` is what the history keeps if the run fails. It learns the chip as soon as that is known.
    """
    require_weights(graph, "run")
    found = find_device(device, device_file)
    if found.address.is_mcu:
        raise InputError(f"{found.name} is an MCU, which can only time a model. Use a Linux board for this.")
    inputs = read_inputs(options.inputs, graph)
    if found.address.kind != "local":
        progress(f"Connecting to {found.name}")
    board = survey_device(found, Watcher(progress, cancel), options.target)
    if attempt:
        attempt.target = board.target
    board.require_image(options.image)
    runner = _choose_runner(board, options)
    deployment = deploy(graph, board, options, progress)
    with board.transport.workspace() as folder:
        yield Bench(board, deployment, options, folder, inputs, runner, progress)


def _choose_runner(board: Surveyed, options: RunOptions) -> str:
    name, python, tool = board.device.name, board.survey.python, board.survey.board.benchmark_model
    if options.runner == "benchmark_model" and not tool:
        raise board.fault(f"{name} has no benchmark_model. Leave out --runner, or install imx-image-full.")
    if options.runner == "benchmark_model" or (options.runner == "auto" and not python and tool):
        return "benchmark_model"
    if not python:
        lacks = "no Python 3.9 with ctypes" + ("" if tool else ", and no benchmark_model")
        raise board.fault(f"{name} has {lacks}. Install imx-image-full, or set NPUSCOPE_PYTHON in its env.")
    return "probe"


class Bench:
    def __init__(
        self,
        board: Surveyed,
        deployment: Deployment,
        options: RunOptions,
        folder: str,
        inputs: list[bytes],
        runner: str,
        progress: Progress,
    ) -> None:
        self.board, self.deployment = board, deployment
        self._options, self._folder, self._runner, self._progress = options, folder, runner, progress
        numbered = {f"input-{position}.bin": content for position, content in enumerate(inputs)}
        files = {"model.tflite": deployment.graph.data, **numbered}
        if runner == "probe":
            files[FILE_NAME] = build_zipapp()
            if deployment.compiled.ticks_model:
                files["ticks.tflite"] = deployment.compiled.ticks_model
        self._paths: dict[str, str] = {}
        self._send(files)
        self._inputs = list(numbered)
        self.neutron_mode: str | None = None
        """As the probe saw it in `measure`."""

    def measure(self, *, on_event: OnEvent | None = None) -> Profile:
        """The latency and the layers."""
        deployment = self.deployment
        if self._runner == "probe":
            profile = self._measure_with_probe(on_event)
        else:
            profile = benchmark_tool.measure(
                self.board, deployment, self._options, self._folder, self._inputs, self._progress
            )
        assert profile.device
        profile.device.name = self.board.device.name
        profile.warnings += (*deployment.compiled.warnings, *deployment.original.warnings)
        if made := deployment.graph.compilation:
            profile.settings["compiler"] = f"{made.compiler} {made.version or ''}".strip()
        if deployment.fallback:
            fell_back(profile, deployment.fallback)
        return profile

    def run_job(
        self,
        job: str,
        params: dict[str, Any],
        *,
        files: Files | None = None,
        on_event: OnEvent | None = None,
    ) -> Reply:
        """Run one of the probe's jobs. The `files` stay on the board for later jobs."""
        if self._runner != "probe":
            raise InputError(
                "This needs the probe, and so Python 3.9 on the board; benchmark_model cannot do it."
            )
        self._send(files or {})
        request = self._request(job, params)
        answer: dict[str, Any] = {}
        told: set[str] = set()

        def on_line(line: str) -> None:
            message = parse_line(line)
            if (event := message.get("event")) is None:
                answer.update(message)
                return
            step = _STEPS.get(event["phase"], "").format_map(event)
            if step and step not in told:
                told.add(step)
                self._progress(step)
            if on_event:
                on_event(event)

        finished = self.board.transport.run(
            self._folder,
            [str(self.board.survey.python), self._paths[FILE_NAME], "--serve"],
            stdin=json.dumps(request).encode() + b"\n",
            on_line=on_line,
            timeout_s=_JOB_TIMEOUT_S,
        )
        log = finished.stderr
        if "result" in answer:
            return Reply(answer["result"], log)
        if answer.get("bad_input"):
            raise InputError(answer["error"])
        last = log.strip().rpartition("\n")[2][:200]
        outcome = f"{finished.outcome}: {last}" if last else finished.outcome
        message = answer.get("error", f"The probe on {self.board.device.name} {outcome}.")
        raise ToolError(message, raw_log=f"{log}{message}\n")

    def _measure_with_probe(self, on_event: OnEvent | None) -> Profile:
        self._progress(f"Loading the model on {self.board.device.name}")
        result = self.run_job("measure", {}, on_event=on_event).result
        report = parse_report(result)
        self.neutron_mode = report.latency.neutron_mode
        profile = read_report(
            report,
            graph=self.deployment.graph,
            original=self.deployment.original,
            target=self.board.chip,
            tick_tables=self.deployment.compiled.tick_tables,
        )
        profile.raw_log = json.dumps(result) + "\n"
        return profile

    def _send(self, files: Files) -> None:
        if new := {name: content for name, content in files.items() if name not in self._paths}:
            if self.board.device.address.kind != "local":
                self._progress(f"Sending {count_text(len(new), 'file')} to {self.board.device.name}")
            self._paths |= self.board.transport.put(self._folder, new)

    def _request(self, job: str, params: dict[str, Any]) -> Request:
        options, deployment = self._options, self.deployment
        return Request(
            job=job,
            params=params,
            files=self._paths,
            board=self.board.survey.board._asdict(),
            folder=self._folder,
            model=self._paths["model.tflite"],
            identity=deployment.graph.info.model_dump(),
            delegate=deployment.delegate._asdict(),
            threads=options.threads,
            runs=options.runs,
            warmup=options.warmup,
            seed=options.seed,
            inputs=[self._paths[name] for name in self._inputs],
            layers=options.layers,
            timeout_s=options.timeout_s,
            ticks_model=self._paths.get("ticks.tflite"),
            environment=deployment.environment,
        )

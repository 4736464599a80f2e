"""Measures with TFLite's own `benchmark_model`, for a board with no Python."""

import re
from collections.abc import Sequence

from pydantic import JsonValue

from npuscope.errors import CancelledError, InputError, ToolError
from npuscope.graph.arena import plan_arena
from npuscope.importers import benchmark_model
from npuscope.importers.capture import clean
from npuscope.importers.delegation import name_cpu_delegate
from npuscope.importers.detect import read_log
from npuscope.importers.failures import find_failure
from npuscope.measure.deployment import Deployment
from npuscope.measure.options import RunOptions
from npuscope.measure.readings.board import describe_device, neutron_settings
from npuscope.measure.readings.caveats import warn_of_threads
from npuscope.measure.readings.finish import finish_profile
from npuscope.measure.readings.report import Conditions
from npuscope.measure.survey import Surveyed
from npuscope.options import TIMEOUT
from npuscope.probe.delegates import ZERO_COPY, Delegate, environment, with_counters
from npuscope.probe.supervisor import default_timeout_s
from npuscope.process import Finished
from npuscope.profile import Profile
from npuscope.progress import Progress

_LAYER_RUNS = 5
# The tool shows no sign of life while it runs, and stops its own loop after this long.
_LOOP_LIMIT_S = 150


def measure(
    board: Surveyed,
    deployment: Deployment,
    options: RunOptions,
    folder: str,
    inputs: Sequence[str],
    progress: Progress,
) -> Profile:
    tool = _Tool(board, deployment, options, folder, inputs)
    progress("Measuring with benchmark_model")
    before = Conditions.model_validate(board.transport.conditions())
    profile = tool.clean_pass()
    after = Conditions.model_validate(board.transport.conditions())
    if options.layers:
        progress("Timing the layers")
        try:
            _take_layers(profile, tool.layer_pass())
        except CancelledError:
            raise
        except ToolError as error:
            profile.warn("no_layers", f"The latency is sound, but the layer pass failed. {error}")
    delegate = deployment.delegate
    if delegate.unit == "gpu" and profile.engine == "npu":  # the VX delegate logs the same for both
        profile.engine = "gpu"
        for node in profile.nodes:
            node.unit = "gpu" if node.unit == "npu" else node.unit
    profile.settings |= tool.settings()
    if profile.engine == "cpu" and delegate.kind != "none":
        name_cpu_delegate(profile, is_applied=delegate.kind == "xnnpack")
    else:
        profile.settings |= tool.delegate_settings()
    profile.memory.arena_bytes, profile.memory.arena_planned = plan_arena(deployment.graph).head_bytes, True
    profile.raw_log = "".join(tool.logs)
    warn_of_threads(profile, options.threads, board.cores)
    describe_device(profile, board.facts, before, after)
    finish_profile(
        profile, board.facts, graph=deployment.graph, original=deployment.original, target=board.chip
    )
    return profile


def _take_layers(profile: Profile, layers: Profile) -> None:
    profile.nodes = layers.nodes
    profile.memory.peak_rss_bytes = layers.memory.peak_rss_bytes or profile.memory.peak_rss_bytes
    profile.engine = profile.engine or layers.engine
    profile.accelerator = profile.accelerator or layers.accelerator
    profile.settings = layers.settings | profile.settings
    profile.warnings += [warning for warning in layers.warnings if warning not in profile.warnings]


class _Tool:
    def __init__(
        self, board: Surveyed, deployment: Deployment, options: RunOptions, folder: str, inputs: Sequence[str]
    ) -> None:
        self._board, self._deployment, self._options = board, deployment, options
        self._folder, self._inputs = folder, inputs
        self._environment = dict(deployment.environment)
        self.logs: list[str] = []

    def clean_pass(self) -> Profile:
        delegate = self._deployment.delegate
        flags = _counts(self._options.runs, self._options.warmup)
        finished = self._run(delegate, flags, instrumented=False)
        crashed = not 0 <= finished.returncode <= 128 and not finished.exceeded
        if not (crashed and delegate.kind == "neutron" and self._environment.get(ZERO_COPY) != "0"):
            return self._read(finished, "time")
        self._environment[ZERO_COPY] = "0"
        profile = self._read(self._run(delegate, flags, instrumented=False), "time")
        profile.warn(
            "zero_copy_failed", f"The Neutron delegate crashed. The run was repeated with {ZERO_COPY}=0."
        )
        return profile

    def layer_pass(self) -> Profile:
        events = 1024 + 4 * len(self._deployment.graph.main.operators)
        flags = [
            *_counts(_LAYER_RUNS, 0),
            "--enable_op_profiling=true",
            f"--max_profiling_buffer_entries={events}",
            "--report_peak_memory_footprint=true",
        ]
        return self._read(
            self._run(with_counters(self._deployment.delegate), flags, instrumented=True), "layers"
        )

    def settings(self) -> dict[str, JsonValue]:
        """Those that the probe would state."""
        version = re.search(
            r"tensorflow-lite-([0-9.]+)/examples", str(self._board.survey.board.benchmark_model)
        )
        return {
            "runner": "benchmark_model",
            "runtime": f"TFLite {version[1]}" if version else "TFLite",
            "threads": self._options.threads,
            "inputs": "files" if self._inputs else "random",
        }

    def delegate_settings(self) -> dict[str, JsonValue]:
        kind = self._deployment.delegate.kind
        settings: dict[str, JsonValue] = {"delegate": kind}
        if kind == "neutron":
            variable = self._environment.get(ZERO_COPY)
            settings |= neutron_settings(self._board.facts, variable, "".join(self.logs))
        return settings

    def _run(self, delegate: Delegate, flags: list[str], *, instrumented: bool) -> Finished:
        argv = [
            str(self._board.survey.board.benchmark_model),
            "--graph=model.tflite",
            f"--num_threads={self._options.threads}",
            *_delegate_flags(delegate),
            *self._input_flags(),
            *flags,
        ]
        finished = self._board.transport.run(
            self._folder,
            argv,
            env=self._environment | environment(delegate, instrumented=instrumented),
            timeout_s=self._options.timeout_s or default_timeout_s(delegate) + _LOOP_LIMIT_S,
        )
        self.logs.append(finished.log)
        return finished

    def _input_flags(self) -> list[str]:
        if not self._inputs:
            return []
        # The tool takes inputs by position, so plain names spare us its escaping of colons and commas.
        names = [f"input{position}" for position in range(len(self._inputs))]
        shapes = (",".join(map(str, tensor.shape)) for tensor in self._deployment.graph.main.inputs)
        files = (f"{name}:{file}" for name, file in zip(names, self._inputs, strict=True))
        return [
            f"--input_layer={','.join(names)}",
            f"--input_layer_shape={':'.join(shapes)}",
            f"--input_layer_value_files={','.join(files)}",
        ]

    def _read(self, finished: Finished, wanted: benchmark_model.Wanted) -> Profile:
        raw_log = "".join(self.logs)
        if finished.exceeded == "time":
            message = f"benchmark_model did not finish in time, and was stopped. If it is only slow, raise {TIMEOUT}."
            raise ToolError(message, raw_log=raw_log or message)
        if not finished.ok:
            failure = find_failure(clean(finished.log))
            cause = failure.words if failure else None
            raise ToolError(
                f"benchmark_model {finished.outcome}{f': {cause}' if cause else '.'}", raw_log=raw_log
            )
        try:
            return read_log(finished.log, graph=self._deployment.graph, wanted=wanted)
        except InputError as error:
            raise ToolError(str(error), raw_log=raw_log) from None


def _counts(runs: int | None, warmup: int | None) -> list[str]:
    """The tool's counts are only minimums, until its minimum times are lifted.

    Its warm-up includes the first inference, in which a driver may spend seconds compiling.
    """
    flags = [] if runs is None else [f"--num_runs={runs}", "--min_secs=0"]
    return flags if warmup is None else [*flags, f"--warmup_runs={warmup + 1}", "--warmup_min_secs=0"]


def _delegate_flags(delegate: Delegate) -> list[str]:
    if delegate.path is None:
        return [f"--use_xnnpack={str(delegate.kind == 'xnnpack').lower()}"]
    pairs = [f"{key}:{value}" for key, value in delegate.options.items()]
    if broken := next((pair for pair in pairs if ";" in pair or pair.count(":") > 1), None):
        raise InputError(
            f"benchmark_model would drop the option {broken!r}, for its ':' or ';'. Use the probe."
        )
    options = [f"--external_delegate_options={';'.join(pairs)}"] if pairs else []
    return [f"--external_delegate_path={delegate.path}", *options]

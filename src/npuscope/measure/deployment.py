"""Settles what is to run on a Linux board or a PC, and how, before anything is sent to it."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

from npuscope.errors import CancelledError, InputError, ToolError
from npuscope.files import decode_text, read_limited
from npuscope.graph.model import Graph
from npuscope.graph.precision import float_share
from npuscope.importers.capture import clean
from npuscope.importers.neutron_log import TickTable, read_tick_tables
from npuscope.measure.compiling import Compiled, NoCompilerError, for_ethos_u, for_neutron
from npuscope.measure.options import RunOptions
from npuscope.measure.readings.board import neutron_driver
from npuscope.measure.readings.ticks import driver_gives_ticks
from npuscope.measure.survey import Surveyed
from npuscope.options import BACKEND
from npuscope.probe.delegates import ZERO_COPY, Delegate, choose, fallback_reason
from npuscope.probe.errors import ProbeError
from npuscope.profile import Notice
from npuscope.progress import Progress

_STATISTICS_LIMIT_BYTES = 256 << 20
_CPU = Delegate("xnnpack", "cpu", None, {})
# The i.MX 8M Plus NPU takes about ten times as long for a float multiply-add as one core takes for any.
_MOST_FLOAT_SHARE = 0.1


@dataclass(frozen=True)
class Deployment:
    original: Graph
    compiled: Compiled
    delegate: Delegate
    environment: dict[str, str]
    fallback: str | None
    """Why the run is on the CPU, although the board has an NPU."""

    @property
    def graph(self) -> Graph:
        """The file that runs."""
        return self.compiled.graph


def deploy(graph: Graph, board: Surveyed, options: RunOptions, progress: Progress) -> Deployment:
    delegate = _choose(graph, board, options)
    tables = _read_statistics(options.neutron_statistics) if options.neutron_statistics else []
    compiled = Compiled(graph)
    fallback = fallback_reason(board.survey.board, backend=options.backend, delegate=options.delegate)
    chosen_by_us = not options.backend and options.delegate == "auto"
    if delegate.kind == "vx" and chosen_by_us and _is_faster_on_the_cpu(graph, options):
        delegate = _CPU
        message = (
            "The model ran on the CPU, which is faster than the NPU for float layers. "
            f"Quantise it to int8, or measure the NPU with {BACKEND.at('npu')}."
        )
        compiled.warnings.append(Notice(code="float_model", message=message))
    elif delegate.kind == "ethos-u":
        try:
            compiled = for_ethos_u(graph, board.chip, progress)
        except ToolError as error:
            if not chosen_by_us or isinstance(error, CancelledError):
                raise
            delegate, fallback = _CPU, str(error)
    elif delegate.kind == "neutron":
        driver = neutron_driver(board.facts)
        ticks = options.layers and driver_gives_ticks(driver)
        try:
            compiled = for_neutron(graph, board.chip, driver=driver, ticks=ticks, progress=progress)
        except NoCompilerError as error:
            if not chosen_by_us:
                raise
            delegate, fallback = _CPU, str(error)
    compiled.tick_tables = tables or compiled.tick_tables
    if delegate.kind != "neutron" and (tables or options.zero_copy is not None):
        message = "This run does not use Neutron, so its options have no effect."
        compiled.warnings.append(Notice(code="ignored_flags", message=message))
    environment = _zero_copy(board, options, compiled.warnings) if delegate.kind == "neutron" else {}
    return Deployment(graph, compiled, delegate, environment, fallback)


def _is_faster_on_the_cpu(graph: Graph, options: RunOptions) -> bool:
    """Options for the delegate show that the user means it to run."""
    return not options.delegate_options and float_share(graph.main) > _MOST_FLOAT_SHARE


def _choose(graph: Graph, board: Surveyed, options: RunOptions) -> Delegate:
    named = options.delegate
    if options.delegate_is_path and board.device.address.kind == "local":
        named = os.path.abspath(os.path.expanduser(named))
        if not os.path.isfile(named):
            raise InputError(f"The delegate {options.delegate} does not exist. Check the path.")
    try:
        return choose(
            board.survey.board,
            backend=options.backend,
            delegate=named,
            options=options.delegate_options,
            compiler=graph.compilation.compiler if graph.compilation else None,
        )
    except ProbeError as error:
        raise (InputError if error.bad_input else board.fault)(str(error)) from None


def _zero_copy(board: Surveyed, options: RunOptions, warnings: list[Notice]) -> dict[str, str]:
    """The option goes first, then the variable where npuscope runs, then the board's own."""
    if options.zero_copy is not None:
        return {ZERO_COPY: str(int(options.zero_copy))}
    stated = os.environ.get(ZERO_COPY) or board.survey.zero_copy
    if not stated:
        return {}
    number = re.match(r"\s*[+-]?[0-9]+", stated)
    if number is None:
        message = f"The delegate reads {ZERO_COPY} as a number, so {stated!r} means off. Use 1 for on."
        warnings.append(Notice(code="zero_copy_variable", message=message))
    return {ZERO_COPY: str(int(bool(number and int(number[0]))))}


def _read_statistics(path: str | os.PathLike[str]) -> list[TickTable]:
    text = decode_text(read_limited(Path(path), _STATISTICS_LIMIT_BYTES, "a statistics file"))
    tables = read_tick_tables(clean(text))
    if not tables:
        raise InputError(
            f"{path} has no table of ticks. Give the file from the compiler's --dump-statistics-file."
        )
    return tables

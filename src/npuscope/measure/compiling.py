"""Checks a compiled model against a chip, and compiles a plain one for it."""

from dataclasses import dataclass, field, replace

from npuscope.compilers import neutron
from npuscope.errors import InputError, ToolError
from npuscope.graph.model import Graph
from npuscope.graph.reader import read_graph
from npuscope.graph.writer import write_graph
from npuscope.importers.capture import clean
from npuscope.importers.neutron_log import TickTable, read_tick_tables
from npuscope.measure.readings.board import version_numbers
from npuscope.measure.readings.ticks import profile_tensors
from npuscope.profile import Notice
from npuscope.progress import Progress
from npuscope.targets.schema import Target

_IMX93_NPU = "ethos-u65-256"


@dataclass
class Compiled:
    graph: Graph
    """The file that runs."""
    ticks_model: bytes | None = None
    """The file from which the layer pass reads Neutron's ticks."""
    tick_tables: list[TickTable] = field(default_factory=list)
    warnings: list[Notice] = field(default_factory=list)


class NoCompilerError(InputError):
    """The NPU needs a compiled model, and we cannot make one here."""


def for_ethos_u(graph: Graph, target: Target | None, progress: Progress) -> Compiled:
    if graph.compilation:
        if graph.compilation.target not in (None, _IMX93_NPU):
            raise InputError(
                f"The model was compiled for {graph.compilation.target}, and the board has {_IMX93_NPU}. "
                "Give the plain model, and npuscope compiles it."
            )
        return Compiled(graph)
    if target is None:  # the delegate then compiles it on the board
        return Compiled(graph)
    from npuscope.compilers import vela

    progress("Compiling with Vela")
    return Compiled(_read_output(vela.compile_for_board(graph, target), graph, "Vela"))


def for_neutron(
    graph: Graph, target: Target | None, *, driver: str | None, ticks: bool, progress: Progress
) -> Compiled:
    """`driver` is the board's version, if known. `ticks` asks for a model that can give per-tick times."""
    if graph.compilation:
        compiled = Compiled(graph, _with_profile_outputs(graph) if ticks else None)
    elif target is None or neutron.find_compiler() is None:
        chip = target.npu.compiler_target if target and target.npu else "CHIP"
        raise NoCompilerError(
            "Neutron runs only converted models, and NXP's compiler (eIQ Neutron SDK) is not installed. "
            f"Install the release that matches the board, or run: neutron-compiler --target {chip}"
        )
    else:
        content = neutron.compile_for_board(graph, target, progress=progress)
        compiled = Compiled(_read_output(content, graph, "NXP's Neutron compiler"))
        if ticks:
            _add_profiled(compiled, graph, target, progress)
    _check_neutron(compiled, target, driver)
    return compiled


def _add_profiled(compiled: Compiled, plain: Graph, target: Target, progress: Progress) -> None:
    """Profiling slows a model down, so the clean pass runs one that was compiled without it."""
    try:
        converted = neutron.convert(plain, target, [neutron.PROFILING], progress=progress)
        profiled = _read_output(converted.model or b"", plain, "NXP's Neutron compiler")
    except ToolError as error:
        compiled.warnings.append(Notice(code="no_ticks", message=f"Compiling with profiling failed. {error}"))
        return
    if [op.op for op in profiled.main.operators] == [op.op for op in compiled.graph.main.operators]:
        compiled.ticks_model = _with_profile_outputs(profiled)
        compiled.tick_tables = [
            table for text in converted.statistics.values() for table in read_tick_tables(clean(text))
        ]


def _check_neutron(compiled: Compiled, target: Target | None, driver: str | None) -> None:
    made = compiled.graph.compilation
    if made is None:
        return
    chip = target.npu.compiler_target if target and target.npu else None
    if target and made.target and made.target not in (chip, target.id):
        raise InputError(
            f"The model was converted for {made.target}, and the device is an {target.name}. "
            f"Convert it again with neutron-compiler --target {chip or target.id}."
        )
    if not made.version or not driver:
        return
    model, board = version_numbers(made.version), version_numbers(driver)
    converter = made.version.partition("+")[0]
    fault = f"The model was converted with Neutron {converter}, and the board's driver is {driver}."
    # A release tells only "before 3.0". A gap of a patch release is reported to work.
    if (model >= (3,)) if driver == "2.x" else (model[:1] != board[:1]):
        raise InputError(f"{fault} Convert it with the release that matches the board's image.")
    if driver != "2.x" and model != board:
        compiled.warnings.append(Notice(code="version_mismatch", message=f"{fault} They should be the same."))


def _with_profile_outputs(graph: Graph) -> bytes | None:
    """The runtime gives memory only to the tensors that something reads."""
    if not (tensors := profile_tensors(graph)):
        return None
    unread = [tensor for tensor in tensors if tensor not in graph.main.outputs]
    main = replace(graph.main, outputs=(*graph.main.outputs, *unread))
    return write_graph(replace(graph, subgraphs=(main, *graph.subgraphs[1:])))


def _read_output(content: bytes, plain: Graph, compiler: str) -> Graph:
    try:
        return read_graph(content, plain.name)
    except InputError as error:
        raise ToolError(f"{compiler} wrote a model that cannot be read. {error}") from None

"""Runs Arm's Vela with NXP's configuration for the i.MX 93."""

import functools
import importlib.metadata
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from pydantic import TypeAdapter

from npuscope.compilers.cache import Files, cached
from npuscope.compilers.vela_process import give_job, standing_by
from npuscope.compilers.vela_report import VelaReport, read_report
from npuscope.errors import InputError, ToolError
from npuscope.graph.edits.rewrite import rewrite
from npuscope.graph.model import Graph
from npuscope.graph.operators import CALLERS
from npuscope.graph.writer import write_graph
from npuscope.process import run_child
from npuscope.process.cleanup import scratch_folder
from npuscope.progress import Progress, quiet
from npuscope.targets.schema import Accelerator, Target

TIME_LIMIT_S = 180.0
MEMORY_LIMIT_BYTES = 4 << 30


@functools.cache
def vela_version() -> str:
    return importlib.metadata.version("ethos-u-vela")


def compile_for_board(graph: Graph, target: Target) -> bytes:
    """The model as the board's Ethos-U delegate loads it."""
    if target.npu is None or target.npu.family != "ethos-u":
        raise InputError(f"The {target.name} has no Ethos-U, so Vela cannot compile for it.")
    flags = _flags(target.npu)

    def collect(folder: Path, _log: str) -> Files:
        return {"model": (folder / "model_vela.tflite").read_bytes()}

    return cached(
        graph.data, ["vela", vela_version(), *flags], lambda: _run(lambda: graph.data, flags, collect)
    )["model"]


def estimate_cycles(graph: Graph, npu: Accelerator, progress: Progress = quiet) -> tuple[VelaReport, str]:
    """Vela's cycles and placement for the main subgraph's operators, and its console output."""
    flags = [*_flags(npu), "--enable-debug-db"]

    def collect(folder: Path, log: str) -> Files:
        database = (folder / "model_debug.xml").read_text(encoding="utf-8", errors="replace")
        summary = next(folder.glob("model_summary_*.csv")).read_text(encoding="utf-8")
        report = read_report(database, summary, log, graph.main)
        return {"report": TypeAdapter(VelaReport).dump_json(report), "log": log.encode()}

    def compile_model() -> Files:
        return _run(lambda: write_graph(_numbered(graph)), flags, collect, progress)

    model = graph.data or write_graph(graph)
    files = cached(model, ["vela", vela_version(), VelaReport.FORMAT, *flags], compile_model)
    return TypeAdapter(VelaReport).validate_json(files["report"]), files["log"].decode()


def _flags(npu: Accelerator) -> list[str]:
    # These make upstream Vela match the defaults of NXP's fork (nxp-imx/ethos-u-vela, commit 7574575).
    return [
        f"--accelerator-config={npu.compiler_target or 'ethos-u65-256'}",
        "--config=Arm/vela.ini",
        "--system-config=Ethos_U65_High_End",
        "--memory-mode=Dedicated_Sram",
        f"--arena-cache-size={npu.sram_bytes}",
    ]


def _run(
    model: Callable[[], bytes],
    flags: list[str],
    collect: Callable[[Path, str], Files],
    progress: Progress = quiet,
) -> Files:
    """`model` makes the file while Vela loads."""
    log = None
    try:
        with standing_by() as child, scratch_folder("vela") as folder:
            (folder / "model.tflite").write_bytes(model())
            give_job(child, folder, ["model.tflite", "--output-dir=.", *flags])
            progress("Compiling with Vela")
            finished = run_child(child, timeout_s=TIME_LIMIT_S, memory_bytes=MEMORY_LIMIT_BYTES)
            log = finished.log
            # Vela can crash after it has written every file, so only its exit status counts.
            if not finished.ok:
                last = finished.stderr.strip().rpartition("\n")[2][:200]
                raise ToolError(f"Vela {finished.outcome}{f' ({last})' if last else ''}.", raw_log=log)
            return collect(folder, finished.stdout)
    except (OSError, ValueError, LookupError, StopIteration) as error:
        raise ToolError(f"Vela left no usable output ({error!r}).", raw_log=log) from error


def _numbered(graph: Graph) -> Graph:
    """The main subgraph alone, with each tensor named by its index.

    Vela names a fallback only by its output tensor and does not escape names. With several subgraphs it
    reports the layers of the last one only, so calls become custom operators, which it leaves on the CPU.
    """
    operators = [
        replace(each, op="Call", is_custom=True, options={}, options_type=None)
        if each.op in CALLERS
        else each
        for each in graph.main.operators
    ]
    renamed = {tensor: replace(tensor, name=f"t{tensor.index}_") for tensor in graph.main.tensors}
    return rewrite(Graph("model", (replace(graph.main, name="main"),)), operators, aliases=renamed).graph

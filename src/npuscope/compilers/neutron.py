"""Runs NXP's Neutron compiler, which is proprietary and so is used only where the user has installed it."""

import os
import re
import shlex
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from npuscope.compilers.cache import Files, cached
from npuscope.compilers.neutron_report import read_version
from npuscope.errors import InputError, ToolError
from npuscope.graph.model import Graph
from npuscope.graph.reader import MAX_MODEL_BYTES
from npuscope.graph.writer import write_graph
from npuscope.process import run_child
from npuscope.process.cleanup import scratch_folder
from npuscope.progress import Progress, quiet
from npuscope.targets.schema import Target

SETTING = "NPUSCOPE_NEUTRON_COMPILER"
# NXP renamed the converter in 3.2.2, and its wheels and archives spell each name differently.
NAMES = ("neutron-compiler", "neutron_compiler", "neutron-converter", "neutron_converter")
# Two modes of the RT700, which the eIQ user's guide says cannot be combined.
FETCH_WEIGHTS, SEQUENCER = "--fetch-constants-to-sram", "--use-sequencer"
PROFILING = "--use-profiling"
"""Makes the model record a time for each tick."""
_OUR_FLAGS = ("--input", "--output", "--target")
# NXP's own wrapper allows 300 s. Large models for the i.MX 95 are known to take half of that.
TIME_LIMIT_S = 600.0
MEMORY_LIMIT_BYTES = 16 << 30
_VERSION_LIMIT_S = 30.0
_STATISTICS_FILE = re.compile(r"converted_(.+)_statistics\.txt")


@dataclass(frozen=True)
class Converted:
    model: bytes | None
    """None if the compiler reported success but wrote no model."""
    log: str
    statistics: dict[str, str]
    """The text of each graph's statistics file, by the graph's name."""
    version: str | None


def find_compiler() -> Path | None:
    if named := os.environ.get(SETTING):
        found = shutil.which(os.path.expanduser(named))
        if found is None:
            raise InputError(f"{SETTING} is {named!r}, which is no program. Correct it, or unset it.")
    else:
        found = next(filter(None, map(shutil.which, NAMES)), None)
    return Path(found).absolute() if found else None


def identity() -> list[str]:
    """Asking for the version costs a start of the compiler, so its file stands for it."""
    program = find_compiler()
    if program is None:
        return []
    status = program.stat()
    return [str(program.resolve()), str(status.st_size), str(status.st_mtime_ns)]


def parse_flags(given: str | Sequence[str]) -> tuple[str, ...]:
    """A user's flags for the compiler, as a list or as they would be typed in a shell."""
    try:
        flags = shlex.split(given) if isinstance(given, str) else given
    except ValueError as error:
        raise InputError(f"Cannot read the compiler's flags {given!r}: {error}.") from None
    if ours := [flag for flag in flags if flag.partition("=")[0] in _OUR_FLAGS]:
        raise InputError(f"npuscope sets the compiler's {', '.join(_OUR_FLAGS)} itself. Leave out {ours[0]}.")
    return tuple(flags)


def command_line(model_name: str, target: Target, flags: Sequence[str] = ()) -> str:
    """What a user types to convert a model. Before 3.2.2 the program is called neutron-converter."""
    program, output = find_compiler(), f"{Path(model_name).stem}_neutron.tflite"
    files = ["--input", model_name, "--output", output]
    return shlex.join([str(program or NAMES[0]), *files, "--target", target.compiler_target, *flags])


def compile_for_board(graph: Graph, target: Target, *, progress: Progress = quiet) -> bytes:
    """The model as the board's Neutron driver loads it."""
    converted = convert(graph, target, progress=progress)
    if converted.model is None:
        raise ToolError(
            "NXP's Neutron compiler wrote no model. Run it by hand to see why.", raw_log=converted.log
        )
    return converted.model


def convert(
    graph: Graph, target: Target, flags: Sequence[str] = (), *, progress: Progress = quiet
) -> Converted:
    if target.npu is None or target.npu.family != "neutron":
        raise InputError(f"The {target.name} has no Neutron, so NXP's compiler cannot compile for it.")
    program = find_compiler()
    if program is None:
        raise ToolError(f"NXP's Neutron compiler is not installed. Put it on PATH, or name it in {SETTING}.")
    model = graph.data or write_graph(graph)
    flags = ["--target", target.compiler_target, *flags]

    def compile_model() -> Files:
        progress("Compiling with NXP's Neutron compiler")
        return _run(program, model, flags)

    files = dict(cached(model, ["neutron", *identity(), *flags], compile_model))
    log, version, output = files.pop("log").decode(), files.pop("version").decode(), files.pop("model", None)
    return Converted(
        output, log, {name: text.decode(errors="replace") for name, text in files.items()}, version or None
    )


def _run(program: Path, model: bytes, flags: Sequence[str]) -> Files:
    try:
        with scratch_folder("neutron") as folder:
            asked = run_child(
                [str(program), "--version"], cwd=folder, timeout_s=min(_VERSION_LIMIT_S, TIME_LIMIT_S)
            )
            version = (read_version(asked.log) or ("",))[0]
            # This is a switch, not a path, and it is known only from 3.0 on.
            statistics = [] if re.match(r"[012]\.", version) else ["--dump-statistics-file"]
            source, output = folder / "model.tflite", folder / "converted.tflite"
            source.write_bytes(model)
            finished = run_child(
                [str(program), "--input", str(source), "--output", str(output), *flags, *statistics],
                cwd=folder,
                timeout_s=TIME_LIMIT_S,
                memory_bytes=MEMORY_LIMIT_BYTES,
            )
            if not finished.ok:
                last = "".join((finished.stderr or finished.stdout).strip().splitlines()[-1:])[:200]
                cause = f" ({last})" if last and not finished.exceeded else ""
                raise ToolError(f"NXP's Neutron compiler {finished.outcome}{cause}.", raw_log=finished.log)
            files = {"log": finished.log.encode(), "version": version.encode()}
            if output.is_file() and 0 < output.stat().st_size <= MAX_MODEL_BYTES:
                files["model"] = output.read_bytes()
            for path in sorted(folder.iterdir()):
                if (found := _STATISTICS_FILE.fullmatch(path.name)) and found[1].startswith("subgraph"):
                    files[found[1]] = path.read_bytes()
            return files
    except OSError as error:
        raise ToolError(f"Cannot run NXP's Neutron compiler: {error.strerror or error}.") from error

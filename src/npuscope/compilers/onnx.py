"""Turns an ONNX model into a float TFLite one, and says how well the two agree."""

import hashlib
import json
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from npuscope.compilers import onnx_tool
from npuscope.compilers.cache import Files, cached
from npuscope.errors import InputError, OpenSizeError, ToolError
from npuscope.files import read_limited
from npuscope.graph.model import Graph, format_shape
from npuscope.graph.reader import MAX_MODEL_BYTES, read_graph
from npuscope.graph.sizing import parse_shapes
from npuscope.options import INPUT_SHAPES, worded
from npuscope.process import run_child
from npuscope.process.cleanup import scratch_folder
from npuscope.profile import Notice
from npuscope.progress import Progress, quiet

TIME_LIMIT_S = 900.0
MEMORY_LIMIT_BYTES = 16 << 30
# Float kernels differ in their order of adding, by about a millionth.
_MOST_ERROR = 1e-3
_CHILD = Path(__file__).with_name("onnx_child.py")
# A tensor that is kept in another file has this key, then the length of that file's name.
_LOCATION = re.compile(rb"\n\x08location\x12([\x01-\x7f]|[\x80-\xff][\x01-\x7f])")


def convert(
    data: bytes, name: str, folder: Path | None, input_shapes: Sequence[str], progress: Progress = quiet
) -> Graph:
    """`folder` is the model's, where PyTorch's exporter leaves the weights as a second file."""
    python = onnx_tool.find_python()
    if python is None:
        hint = worded(
            f"Install it with: {onnx_tool.INSTALL}",
            "On the hub's host, 'npuscope doctor' says how to add it.",
        )
        raise ToolError(f"{name} is an ONNX model, and the converter is not installed.\n{hint}")
    sources = {**dict(_weight_files(data, name, folder)), "model.onnx": data}
    given = json.dumps(parse_shapes(input_shapes))

    def run() -> Files:
        progress(f"Converting {name} with onnx2tf")
        return _run(python, sources, given, name)

    digests = [hashlib.sha256(each).hexdigest() for each in (_CHILD.read_bytes(), *sources.values())]
    files = cached(b"", ["onnx2tf", onnx_tool.VERSION, given, *digests], run)
    report = json.loads(files["report"])
    resized = [f"{tensor}={format_shape(shape)}" for tensor, shape in report["resized"].items()]
    graph = read_graph(files["model"], name, resized)
    return replace(graph, warnings=(*_warnings(report), *graph.warnings))


def _weight_files(data: bytes, name: str, folder: Path | None) -> Iterator[tuple[str, bytes]]:
    names = set()
    for found in _LOCATION.finditer(data):
        length = sum((byte & 0x7F) << (7 * place) for place, byte in enumerate(found[1]))
        names.add(os.fsdecode(data[found.end() : found.end() + length]))
    for file in sorted(names):
        if folder is None or Path(file).name != file or not os.path.isfile(folder / file):
            export = worded("Put the two in one folder, or export", "The hub takes no second file. Export")
            raise InputError(
                f"{name} keeps its weights in {file!r}, which is not beside it.\n"
                f"{export} one file: torch.onnx.export(..., external_data=False)."
            )
        yield file, read_limited(folder / file, MAX_MODEL_BYTES, "a model's weights")


def _run(python: Path, sources: Files, given: str, name: str) -> Files:
    # onnx2tf starts onnxsim by its name.
    environment = {**os.environ, "PATH": os.pathsep.join([str(python.parent), os.environ.get("PATH", "")])}
    try:
        with scratch_folder("onnx") as folder:
            for file, content in sources.items():
                (folder / file).write_bytes(content)
            finished = run_child(
                [str(python), "-I", str(_CHILD)],
                cwd=folder,
                env=environment,
                stdin=given.encode(),
                timeout_s=TIME_LIMIT_S,
                memory_bytes=MEMORY_LIMIT_BYTES,
            )
            if not finished.ok:
                errors = re.findall(r"^[\w.]*(?:Error|ERROR)\b.*", finished.log, re.MULTILINE)
                cause = errors[-1][:300] if errors and not finished.exceeded else f"it {finished.outcome}"
                raise ToolError(
                    f"onnx2tf cannot convert {name}: {cause}\nExport the model to a .tflite file another way.",
                    raw_log=finished.log,
                )
            report = (folder / "report.json").read_bytes()
            if refusal := json.loads(report).get("refusal"):
                # The child cannot know who reads its message.
                refusal = refusal.replace(INPUT_SHAPES.flag, str(INPUT_SHAPES))
                kind = OpenSizeError if "has an open size" in refusal else InputError
                raise kind(f"Cannot convert {name}: {refusal}")
            return {"report": report, "model": (folder / "model.tflite").read_bytes()}
    except OSError as error:
        raise ToolError(f"Cannot run onnx2tf: {error.strerror or error}.") from error


def _warnings(report: dict[str, Any]) -> Iterator[Notice]:
    sentences = [f"Converted from ONNX with onnx2tf {onnx_tool.VERSION}."]
    moved = [f"input {name!r} ({format_shape(shape)})" for name, shape in report["moved_inputs"].items()]
    moved += [f"output {name!r}" for name in report.get("moved_outputs", ())]
    if moved:
        sentences.append(f"The layout became NHWC, channels last, for {', '.join(moved)}.")
    if cause := report.get("unchecked"):
        caveat = f"The converted model could not be compared with onnxruntime: {cause}"
    elif not report["error"] <= _MOST_ERROR:
        caveat = (
            f"The converted model's outputs differ from onnxruntime's by {report['error']:.1%} of their size."
        )
    else:
        caveat = None
        sentences.append("Its outputs match onnxruntime's.")
    yield Notice(code="converted_from_onnx", message=" ".join(sentences))
    if caveat:
        yield Notice(code="conversion_differs", message=caveat)

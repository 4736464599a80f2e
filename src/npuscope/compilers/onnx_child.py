"""Converts model.onnx in the current folder to model.tflite, and compares the two on seeded inputs.

It runs as a script in onnx2tf's own environment, where nothing of npuscope is installed.
"""

import json
import sys
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnx2tf
import onnxruntime
from ai_edge_litert.interpreter import Interpreter

_SAMPLES = 3
Shape = list[int]


class RefusedError(Exception):
    """The user's model or shapes are at fault."""


def channels_last(shape: Shape) -> Shape:
    return [shape[0], *shape[2:], shape[1]]


def is_channels_first(shape: Shape) -> bool:
    """Images are NCHW in ONNX, unless the model came from TensorFlow. -1 is an open size."""
    return len(shape) == 4 and not (0 < shape[3] <= 4 and not 0 < shape[1] <= 4)


def settle(name: str, declared: Shape, given: Shape | None) -> tuple[Shape, Shape]:
    """The shape to convert with, and the one that was asked for. Users may write either layout."""
    shown = "x".join("?" if size < 0 else str(size) for size in declared)
    if given is None:
        if -1 in declared[1:]:
            raise RefusedError(f"its input {name!r} has an open size ({shown}).\nGive it with --input-shape.")
        return [abs(size) for size in declared], [abs(size) for size in declared]
    if len(given) != len(declared):
        raise RefusedError(f"its input {name!r} is {shown}.\nGive --input-shape {len(declared)} sizes.")
    if is_channels_first(declared) and given[1] != declared[1] == given[3]:
        given = [given[0], given[3], given[1], given[2]]
    return [want if size < 0 else size for size, want in zip(declared, given, strict=True)], given


def fix_inputs(model: Any, given: list[tuple[str, Shape]]) -> tuple[dict[str, Shape], dict[str, Shape]]:
    """Write the inputs' sizes into the model. Returns each input's size there, and as it was asked for."""
    constants = {each.name for each in model.graph.initializer}
    axes = {e.name: e.type.tensor_type.shape.dim for e in model.graph.input if e.name not in constants}
    declared = {
        name: [axis.dim_value if axis.dim_value > 0 else -1 for axis in each] for name, each in axes.items()
    }
    wanted = {name: shape for name, shape in given if name}
    in_order = [shape for name, shape in given if not name]
    takers = [name for name in axes if name not in wanted]
    if len(in_order) != len(takers):
        takers = [name for name in takers if -1 in declared[name]]
    if set(wanted) - set(axes) or len(in_order) not in (0, len(takers)):
        raise RefusedError(
            f"its inputs are {', '.join(map(repr, axes))}.\nGive --input-shape NAME=SHAPE for them."
        )
    wanted |= zip(takers, in_order, strict=False)
    fixed, asked = {}, {}
    for name, each in axes.items():
        fixed[name], asked[name] = settle(name, declared[name], wanted.get(name))
        for axis, size in zip(each, fixed[name], strict=True):
            axis.dim_value = size
    return fixed, asked


def relative_error(found: Any, expected: Any) -> float:
    if found.size != expected.size:
        return 1.0
    found, expected = (
        np.nan_to_num(each.astype(np.float64)) for each in (found.reshape(expected.shape), expected)
    )
    return float(np.linalg.norm(found - expected) / (np.linalg.norm(expected) or 1))


def compare(shapes: dict[str, Shape], moved: list[str]) -> tuple[float, list[str]]:
    """The largest error of an output, as a share of its size, and the outputs that are now channels last."""
    session = onnxruntime.InferenceSession("reference.onnx", providers=["CPUExecutionProvider"])
    runner = Interpreter("model.tflite").get_signature_runner()
    types = {name: details["dtype"] for name, details in runner.get_input_details().items()}
    names = [output.name for output in session.get_outputs()]
    errors = {name: [0.0, 0.0] for name in names}  # as it is, and with its channels last
    generator = np.random.default_rng(0)
    for _ in range(_SAMPLES):
        # Whole numbers may be indices, for which only 0 and 1 are safe.
        feed = {name: (2 * generator.random(shape)).astype(types[name]) for name, shape in shapes.items()}
        found = runner(
            **{name: np.moveaxis(each, 1, -1) if name in moved else each for name, each in feed.items()}
        )
        for name, expected in zip(names, session.run(names, feed), strict=True):
            layouts = expected, np.moveaxis(expected, 1, -1) if expected.ndim > 2 else expected
            errors[name] = [
                max(error, relative_error(found[name], layout))
                for error, layout in zip(errors[name], layouts, strict=True)
            ]
    return max(map(min, errors.values())), [name for name, (kept, last) in errors.items() if last < kept]


def convert(given: list[tuple[str, Shape]]) -> dict[str, Any]:
    try:
        model = onnx.load("model.onnx")
        onnx.checker.check_model(model)
    except Exception as error:  # protobuf and onnx each have their own classes
        cause = str(error).strip().partition("\n")[0][:200]
        raise RefusedError(f"it is damaged ({cause}).\nExport it again.") from None
    shapes, asked = fix_inputs(model, given)
    moved = [name for name, shape in shapes.items() if is_channels_first(shape)]
    # onnx2tf rewrites the file that it is given.
    onnx.save(model, "reference.onnx")
    onnx.save(model, "fixed.onnx")
    onnx2tf.convert(
        input_onnx_file_path="fixed.onnx",
        output_folder_path="converted",
        copy_onnx_input_output_names_to_tflite=True,
        keep_shape_absolutely_input_names=[name for name in shapes if name not in moved],
        verbosity="error",
    )
    Path("converted", "fixed_float32.tflite").rename("model.tflite")
    report: dict[str, Any] = {
        "resized": {
            name: channels_last(shape) if name in moved else shape
            for name, shape in asked.items()
            if shape != shapes[name]
        },
        "moved_inputs": {name: channels_last(asked[name]) for name in moved},
    }
    try:
        report["error"], report["moved_outputs"] = compare(shapes, moved)
    except Exception as error:  # either runtime may refuse the model, each in its own way
        report["unchecked"] = str(error).strip().partition("\n")[0][:200] or type(error).__name__
    return report


if __name__ == "__main__":
    try:
        outcome = convert(json.load(sys.stdin))
    except RefusedError as refusal:
        outcome = {"refusal": str(refusal)}
    Path("report.json").write_text(json.dumps(outcome), encoding="utf-8")

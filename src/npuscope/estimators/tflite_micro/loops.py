"""The loops of each kernel, by operator, type and the path that its shape selects."""

import math

from npuscope.estimators import kinds
from npuscope.estimators.tflite_micro.kernels import KERNELS, data_type, source_of
from npuscope.estimators.tflite_micro.layer_loops import LAYER_OPS, layer_trips
from npuscope.estimators.tflite_micro.trips import Loops, Trips, copies, nest
from npuscope.graph.model import TYPE_BITS, Operator, Shape, Tensor
from npuscope.graph.operators import BINARY, DETECTION, Kind, Role, kind_of, operands
from npuscope.graph.values import custom_option, value_of

# Operators that share another's code, or do the same work.
_SAME_AS = {
    "PADV2": "PAD",
    "ARG_MIN": "ARG_MAX",
    "MINIMUM": "MAXIMUM",
    "LOGICAL_OR": "LOGICAL_AND",
    "NOT_EQUAL": "EQUAL",
    **dict.fromkeys(("GREATER_EQUAL", "LESS", "LESS_EQUAL"), "GREATER"),
}


def trips_of(operator: Operator) -> Trips:
    """A type that the kernel refuses is counted as the one that the model would be given instead."""
    dtype, taken = data_type(operator), KERNELS[operator.op].types
    if taken and dtype not in taken:
        dtype = "int8" if "int8" in taken and "float" not in dtype else taken[0]
    if operator.op in LAYER_OPS:
        kernel, loops = layer_trips(operator, dtype)
    elif moved := _moved(operator):
        kernel, loops = moved
    else:
        path, loops = _custom(operator) if operator.is_custom else _computed(operator, dtype)
        kernel = f"{_SAME_AS.get(operator.op, operator.op)} {dtype} {path}".rstrip()
    return Trips(kernel, {"calls": 1, **loops})


def _moved(operator: Operator) -> Trips | None:
    """The kernels that only call memcpy, whatever the type."""
    op = operator.op
    if kind_of(operator) is Kind.METADATA:
        return Trips("SHAPE", {})
    if op in ("RESHAPE", "SQUEEZE", "READ_VARIABLE", "ASSIGN_VARIABLE"):
        return Trips("RESHAPE", {"bytes": kinds.output_bytes(operator)})
    if operator.is_custom:
        return None
    output, source = operator.outputs[0], source_of(operator)
    value_bytes = TYPE_BITS[output.dtype] // 8
    match op:
        case "CONCATENATION":
            parts = operands(operator, Role.DATA)
            outer = max(1, kinds.copied_runs(operator) // len(operator.inputs))
            runs = [(outer, part.size_bytes // outer) for part in parts]
            loops = copies(*runs) | {"inputs": len(parts), "axes": len(parts) * len(output.shape)}
            return Trips(op, loops)
        case "EMBEDDING_LOOKUP" if source.dtype == "int8" and output.is_float:
            return None
        case "GATHER" | "GATHER_ND" | "EMBEDDING_LOOKUP":
            indices = operands(operator, Role.INDICES)[0]
            if op == "GATHER":
                run = math.prod(source.shape[operator.options.get("axis", 0) :][1:])
            else:
                indexed_axes = max(indices.shape[-1:], default=1) if op == "GATHER_ND" else 1
                run = math.prod(source.shape[indexed_axes:])
        case "RESIZE_NEAREST_NEIGHBOR" | "SPACE_TO_BATCH_ND" | "BATCH_TO_SPACE_ND":
            run = math.prod(output.shape[-1:])
        case "BROADCAST_TO":
            return Trips(op, {"bytes": output.size_bytes, "copies": _repeats(source.shape, output.shape)})
        case _:
            return None
    count = output.elements // max(1, run)
    return Trips(op, copies((count, run * value_bytes)) | {"planes": math.prod(output.shape[:-2])})


def _aligned(shapes: list[Shape]) -> list[tuple[int, ...]]:
    """The sizes of each axis in all shapes, innermost first, without the axes that are 1 throughout."""
    rank = max(map(len, shapes))
    axes = zip(*((1,) * (rank - len(shape)) + shape for shape in shapes), strict=True)
    return [sizes for sizes in axes if set(sizes) != {1}][::-1]


def _repeats(source: Shape, output: Shape) -> int:
    """BROADCAST_TO fills the first slice of each axis, and then copies it."""
    slices, count = 1, 0
    for before, after in reversed(_aligned([source, output])):
        count += slices * after * (before != after)
        slices *= before
    return count


def _last_run(shapes: list[Shape]) -> int:
    """The elements of the innermost axes that broadcast alike, which kernels treat as one."""
    axes, run = _aligned(shapes), 1
    for sizes in axes:
        if [size == 1 for size in sizes] != [size == 1 for size in axes[0]]:
            break
        run *= max(sizes)
    return run


def _binary(operator: Operator) -> tuple[str, Loops]:
    shapes, output = [tensor.shape for tensor in operator.given_inputs], operator.outputs[0]
    axes = _aligned(shapes)
    if all(len(set(sizes)) == 1 for sizes in axes) and operator.op != "PRELU":
        is_nested = operator.op in ("MAXIMUM", "MINIMUM")
        return "", nest(output.shape) if is_nested else {"elements": output.elements}
    repeats = bool(axes) and 1 in axes[0]
    return "broadcast", nest(output.shape) | {
        "runs": output.elements // max(1, _last_run(shapes)),
        "repeated": output.elements * repeats,
        "fresh": output.elements * (not repeats),
    }


def _computed(operator: Operator, dtype: str) -> tuple[str, Loops]:
    op, output, source = operator.op, operator.outputs[0], source_of(operator)
    elements, rank = output.elements, len(source.shape)
    if op in BINARY or op == "SELECT_V2":
        return _binary(operator)
    match op:
        case "SOFTMAX" | "LOG_SOFTMAX" | "L2_NORMALIZATION":
            widens = op == "SOFTMAX" and dtype == "int8" and output.dtype == "int16"
            return "to_int16" if widens else "", {"elements": elements, "rows": math.prod(output.shape[:-1])}
        case "MEAN" | "SUM" | "REDUCE_MAX":
            return _reduction(operator, dtype)
        case "ARG_MAX" | "ARG_MIN":
            return "", {"comparisons": max(0, source.elements - elements), "outputs": elements}
        case "ADD_N":
            return "", {"inputs": elements * len(operator.inputs), "outputs": elements}
        case "QUANTIZE":
            return _quantize_path(source, output, dtype), {"elements": elements}
        case "CAST":
            return _cast_path(dtype, output.dtype), {"elements": elements}
        case "ABS" if dtype != "float32" and kinds.requantises(operator):
            return "rescaled", {"elements": elements}
        case "PAD" | "PADV2" if dtype == "int8":
            return "", _padded(source, output)
        case "PAD" | "PADV2":
            return "", nest(output.shape) | {"inputs": source.elements}
        case "MIRROR_PAD":
            return "", {"elements": elements, "axes": elements * rank}
        case "TRANSPOSE":
            if dtype == "int8" and rank <= 4:
                return "cmsis", nest(source.shape)
            return "", nest(output.shape)
        case "STRIDED_SLICE":
            strides = value_of(operator.input(3))
            if strides is not None and strides.size and strides.ravel()[-1] == 1:
                return "runs", _sliced_rows(operator, output)
            return "", nest(output.shape)
        case "PACK" | "UNPACK" | "SPLIT" | "SPLIT_V":
            return "", _pieces(operator)
        case "CUMSUM":
            return "", {"elements": elements, "rows": elements // _axis_size(operator, source)}
        case "SLICE" | "DEPTH_TO_SPACE" | "RESIZE_BILINEAR":
            return "", nest(output.shape)
        case "SPACE_TO_DEPTH":
            return "", nest(source.shape)
    return "", {"elements": elements}


def _axis(operator: Operator, source: Tensor) -> int:
    """The axis that an operator takes as its last parameter."""
    value = value_of(operands(operator, Role.PARAMETER)[-1])
    axis = int(value.ravel()[0]) if value is not None and value.size else -1
    return axis % max(1, len(source.shape))


def _axis_size(operator: Operator, source: Tensor) -> int:
    return max(1, math.prod(source.shape[_axis(operator, source) :][:1]))


def _reduction(operator: Operator, dtype: str) -> tuple[str, Loops]:
    """The general loop works out two offsets for each element, over every axis."""
    source, axes = source_of(operator), operands(operator, Role.PARAMETER)[0]
    output, inputs, rank = operator.outputs[0], source.elements, len(source.shape)
    is_image = rank == len(output.shape) == 4 and axes.elements == 2 and output.shape[1:3] == (1, 1)
    if operator.op == "MEAN" and dtype == "float32" and is_image:
        return "image", {
            "inputs": inputs,
            "rows": inputs // max(1, source.shape[2]),
            "outputs": output.elements,
        }
    reduced = value_of(axes)
    # Each axis is looked for among the reduced ones, up to its own place there.
    found = len({int(axis) % max(1, rank) for axis in reduced.ravel()}) if reduced is not None else 1
    return "", {
        "inputs": inputs,
        "axes": inputs * rank,
        "kept_axes": inputs * (rank - found),
        "searches": inputs * ((rank - found) * found + found * (found + 1) // 2),
        "rows": math.prod(source.shape[:-1]),
        "outputs": output.elements,
    }


def _cast_path(before: str, after: str) -> str:
    if after == before != "bool" or {before, after} == {"int32", "uint32"}:
        return "copy"
    return "to_float32" if after == "float32" else ""


def _quantize_path(source: Tensor, output: Tensor, dtype: str) -> str:
    before, after = source.quantisation, output.quantisation
    flips_sign = (
        before and after and before.scales == after.scales and {dtype, output.dtype} == {"int8", "uint8"}
    )
    return "sign_flip" if flips_sign else ""


def _padded(source: Tensor, output: Tensor) -> Loops:
    """CMSIS-NN copies whole rows or, if channels are padded too, single pixels."""
    before, after = ((*tensor.shape, 1, 1, 1, 1)[:4] for tensor in (source, output))
    run = before[3] * (before[2] if before[3] == after[3] else 1)
    count = source.elements // max(1, run)
    loops = copies((count, run)) | {"filled_bytes": output.elements - source.elements}
    # Padding can move the copies' destinations off their alignment.
    if math.prod(after[2:]) % 4 or (before[3] % 4 and after[2:] != before[2:]):
        loops["shifted_bytes"] = loops.pop("aligned_bytes", 0)
    return loops | {"rows": before[0] * before[1]}


def _sliced_rows(operator: Operator, output: Tensor) -> Loops:
    source = source_of(operator)
    is_shrunk = operator.options.get("shrinkAxisMask", 0) >> max(0, len(source.shape) - 1) & 1
    run = 1 if is_shrunk else output.channels
    rows = output.elements // run
    return copies((rows, run * TYPE_BITS[output.dtype] // 8)) | {"planes": math.prod(output.shape[:-2])}


def _pieces(operator: Operator) -> Loops:
    """The compiler moves words at a time where a run is long enough, and aligned."""
    is_packing = operator.op == "PACK"
    whole = operator.outputs[0] if is_packing else source_of(operator)
    pieces = len(operator.inputs if is_packing else operator.outputs)
    axis = _axis(operator, whole) if operator.op.startswith("SPLIT") else operator.options.get("axis", 0)
    runs = max(1, math.prod(whole.shape[:axis]) * pieces)
    by_words = whole.size_bytes // runs % 4 == 0 and whole.size_bytes // runs >= 8
    return {"pieces": pieces, "runs": runs, "by_words" if by_words else "by_elements": whole.elements}


def _custom(operator: Operator) -> tuple[str, Loops]:
    """TFLite Micro's own custom operators: the audio front end, and the decoding of boxes."""
    source, output = source_of(operator), operator.outputs[0]
    rows = math.prod(source.shape[:-1])
    match operator.op:
        case "SignalRfft" | "SignalIrfft":
            # KISS FFT takes half the points as complex ones, in stages of radix 4 and perhaps one of radix 2.
            length = custom_option(operator, "fft_length")
            fours, twos = divmod(max(0, length.bit_length() - 2), 2)
            points = rows * length
            return "", {"points": points, "radix_4": points * fours, "radix_2": points * twos, "frames": rows}
        case "SignalEnergy":
            bins = custom_option(operator, "end_index") - custom_option(operator, "start_index")
            return "", {"bins": max(0, bins)}
        case "SignalFilterBank":
            weights = operator.input(1)
            return "", {"weights": weights.elements if weights else 0, "channels": output.elements}
        case "SignalFramer" | "SignalStacker" | "SignalOverlapAdd" | "CIRCULAR_BUFFER":
            return "", {"inputs": source.elements, "outputs": output.elements, "rows": rows}
        case _ if operator.op == DETECTION:
            scores = operator.input(1)
            path = "regular" if custom_option(operator, "use_regular_nms") else ""
            return path, {"boxes": rows, "scores": scores.elements if scores else 0}
    return "", {"elements": source.elements}

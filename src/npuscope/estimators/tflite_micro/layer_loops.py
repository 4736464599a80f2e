"""The loops of the kernels that multiply and pool, after CMSIS-NN's source for cores with the DSP extension."""

import math

from npuscope.estimators.tflite_micro.paths import Window, runs_as_pointwise, transposed_operands, window_of
from npuscope.estimators.tflite_micro.trips import Loops, Trips, copies
from npuscope.graph.model import Operator
from npuscope.graph.operators import Role, operands
from npuscope.graph.work import macs


def layer_trips(operator: Operator, dtype: str) -> Trips:
    op, weights = operator.op, operands(operator, Role.WEIGHTS)
    if dtype == "int8" and weights and weights[0].dtype == "int4" and op != "TRANSPOSE_CONV":
        dtype = "int4"
    path, loops = _COUNTERS[op](operator, dtype)
    return Trips(f"{op} {dtype} {path}".rstrip(), loops)


def _products(rows: int, filters: int, depth: int, *, calls: int = 1, row_block: int = 2) -> Loops:
    """Dot products in blocks of two filters by `row_block` rows, unrolled along the depth. Leftovers cost more."""
    outputs = calls * rows * filters
    blocked = calls * (rows - rows % row_block) * (filters - filters % 2)
    odd_filter = calls * rows * (filters % 2)
    return {
        "macs_by_16": blocked * (depth - depth % 16),
        "macs_by_4": blocked * (depth % 16 - depth % 4),
        "macs_by_1": blocked * (depth % 4),
        "odd_row_macs": (outputs - blocked - odd_filter) * depth,
        "odd_filter_macs": odd_filter * depth,
        "outputs": outputs,
        "rows": calls * rows,
    }


def _plain_window(window: Window, channels: int, depth: int = 1) -> Loops:
    """Nested loops that test every tap against the image's edges."""
    return {
        "macs": window.taps_inside * channels * depth,
        "taps_inside": window.taps_inside * channels,
        "taps": window.pixels * window.taps * channels,
        "window_rows": window.pixels * window.down.kernel * channels,
        "outputs": window.pixels * channels,
        "pixels": window.pixels,
    }


def _clipped_window(window: Window) -> Loops:
    """Loops that cover only the part of the window that is inside the image."""
    channels = window.filters
    return {
        "values_by_4": window.taps_inside * (channels - channels % 4),
        "values_by_1": window.taps_inside * (channels % 4),
        "taps_inside": window.taps_inside,
        "window_rows": window.rows_inside * channels,
        "outputs": window.pixels * channels,
        "pixels": window.pixels,
    }


def _gathered(window: Window, value_bytes: int) -> Loops:
    """Each window is copied into a row, tap by tap, and rows are multiplied two at a time."""
    groups, tap_bytes = window.groups, window.depth * value_bytes
    padded = window.pixels * window.taps - window.taps_inside
    products = _products(
        window.pixels // window.batch,
        window.filters // groups,
        window.taps * window.depth,
        calls=window.batch * groups,
    )
    filled = {"fills": padded * groups, "filled_bytes": padded * groups * tap_bytes}
    return products | copies((window.taps_inside * groups, tap_bytes)) | filled


def _pointwise(rows: int, filters: int, depth: int, calls: int = 1) -> Loops:
    """Each call first sums every filter, for the input's zero point."""
    return _products(rows, filters, depth, calls=calls) | {
        "summed_weights": calls * filters * depth,
        "filters": calls * filters,
    }


def _conv(operator: Operator, dtype: str) -> tuple[str, Loops]:
    window = window_of(operator)
    if dtype == "float32":
        return "", _plain_window(window, window.filters, window.depth)
    if dtype == "int16" or not window.is_pointwise or window.groups > 1:
        return "", _gathered(window, 2 if dtype == "int16" else 1)
    is_strided = max(window.down.stride, window.across.stride) > 1
    rows = window.across.steps if is_strided else window.pixels
    return "1x1", _pointwise(rows, window.filters, window.depth, window.pixels // rows)


def _depthwise(operator: Operator, dtype: str) -> tuple[str, Loops]:
    window = window_of(operator)
    path, channels = window.depthwise_loop, window.filters
    if dtype == "float32":
        return "", _plain_window(window, channels) | {"sources": window.pixels * window.source.shape[3]}
    if dtype == "int16":
        path = "plain"
    elif dtype == "int4":
        path = "gathered" if path in ("3x3", "gathered") else "plain"
    loops = _clipped_window(window)
    if path == "gathered":
        every_tap = window.pixels * window.taps
        loops |= {"macs_by_4": every_tap * (channels - channels % 4), "macs_by_1": every_tap * (channels % 4)}
        loops["taps"] = every_tap
    elif path == "3x3":
        loops |= {"odd_window_rows": window.rows_inside * (channels % 4)}
    else:
        loops |= {"sources": window.pixels * window.source.shape[3]}
    return path, loops


def _transposed(operator: Operator, dtype: str) -> tuple[str, Loops]:
    window = window_of(operator)
    filters, depth, output = window.filters, window.depth, window.output
    if dtype != "int8":
        taps = window.pixels * window.taps * depth
        return "", {
            "macs": window.taps_inside * depth * filters,
            "taps_inside": window.taps_inside * depth,
            "taps": taps,
            "inputs": window.source.elements,
            "outputs": output.elements,
        }
    if window.is_reversed:
        pixels, values = output.elements // filters, window.taps * depth
        loops = _products(pixels // window.batch, filters, values, calls=window.batch)
        turned = copies((window.taps_inside + window.taps * filters, depth))
        return "reversed", loops | turned | {"filled_bytes": pixels * values}
    taps = window.rows_inside * window.across.kernel * filters
    return "", {
        "macs_by_4": taps * (depth - depth % 4),
        "macs_by_1": taps * (depth % 4),
        "taps": taps,
        "window_rows": window.rows_inside * filters,
        "filters": window.pixels * filters,
        "outputs": output.elements,
        "pixels": output.elements // filters,
    }


def _dense(operator: Operator, dtype: str) -> tuple[str, Loops]:
    weights = operands(operator, Role.WEIGHTS)[0]
    filters, depth = weights.shape
    rows = operator.outputs[0].elements // filters
    if runs_as_pointwise(operator):
        return "1x1", _pointwise(rows, filters, depth)
    path = "per_channel" if dtype == "int8" and weights.is_per_channel else ""
    return path, _products(rows, filters, depth, row_block=1)


def _batch_matmul(operator: Operator, dtype: str) -> tuple[str, Loops]:
    output = operator.outputs[0]
    filters, depth = output.shape[-1], (macs(operator) or 0) // output.elements
    # A constant right operand is turned only once.
    turned = [each for each in transposed_operands(operator) if not each.is_constant]
    return "", _products(output.elements // filters, filters, depth, row_block=1) | {
        "transposes": len(turned),
        "transposed": sum(each.elements for each in turned),
        "transposed_rows": sum(each.elements // each.shape[-2] for each in turned),
    }


def _pool(operator: Operator, dtype: str) -> tuple[str, Loops]:
    return "", _clipped_window(window_of(operator))


def _lstm(operator: Operator, dtype: str) -> tuple[str, Loops]:
    source, cells = operands(operator, Role.DATA)[0], operator.outputs[0].elements
    width, steps = max(1, operator.outputs[0].shape[-1]), math.prod(source.shape[:-1])
    # CMSIS-NN starts from an empty state, and so skips the first recurrent product.
    batch = source.shape[1 if operator.options.get("timeMajor") else 0]
    recurrent_steps = steps if dtype == "float32" else max(0, steps - batch)
    depths = ((steps, source.shape[-1]), (recurrent_steps, width))
    return "", {
        "macs_by_4": sum(4 * count * width * (depth - depth % 4) for count, depth in depths),
        "macs_by_1": sum(4 * count * width * (depth % 4) for count, depth in depths),
        "sums": 4 * width * (steps + recurrent_steps),
        "cells": cells,
        "steps": steps,
    }


def _svdf(operator: Operator, dtype: str) -> tuple[str, Loops]:
    features, times = operands(operator, Role.WEIGHTS)
    batch = operands(operator, Role.DATA)[0].shape[0]
    return "int16_state" if dtype == "int8" and times.dtype == "int16" else "", {
        "feature_macs": batch * features.elements,
        "time_macs": batch * times.elements,
        "filters": batch * features.shape[0],
        "outputs": operator.outputs[0].elements,
    }


_COUNTERS = {
    "CONV_2D": _conv,
    "DEPTHWISE_CONV_2D": _depthwise,
    "TRANSPOSE_CONV": _transposed,
    "FULLY_CONNECTED": _dense,
    "BATCH_MATMUL": _batch_matmul,
    "AVERAGE_POOL_2D": _pool,
    "MAX_POOL_2D": _pool,
    "L2_POOL_2D": _pool,
    "UNIDIRECTIONAL_SEQUENCE_LSTM": _lstm,
    "SVDF": _svdf,
}
LAYER_OPS = frozenset(_COUNTERS)

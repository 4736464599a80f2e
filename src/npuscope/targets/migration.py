"""Reads the engines of target file format 1, whose coefficients priced the cost models of the first release.

What a user's coefficient says is how far their board is from the built-in one. That ratio carries over to each
of today's coefficients that prices the same work.
"""

import functools
import math
import tomllib
from pathlib import Path
from statistics import geometric_mean, median
from typing import Any

Table = dict[str, Any]

_FAMILIES = {"vsi": "vx", "vivante-gpu": "vx"}
# For each family, a coefficient of today and those of format 1 that it comes from, where its meaning is new.
_ANCESTORS: dict[str, dict[str, tuple[str, ...]]] = {
    "xnnpack": {
        "depthwise_cycles_per_instruction": ("depthwise_cycles_per_mac", "depthwise_cycles_per_output"),
        "tile_cycles_per_instruction": ("cycles_per_output", "gather_cycles_per_tap"),
        "vector_cycles_per_instruction": ("vector_cycles_per_element", "pool_cycles_per_element"),
        "scalar_cycles_per_instruction": (
            "scalar_cycles_per_step", "softmax_cycles_per_element", "shuffle_cycles_per_element",
            "pad_cycles_per_element", "copy_cycles_per_run",
        ),
        "stream_cycles_per_byte": ("miss_cycles_per_byte",),
        "reference_cycles_per_instruction": ("reference_cycles_per_mac",),
        "float_cycles_per_instruction": ("float_curve_cycles_per_element",),
    },
    "cmsis-nn": {
        "pointwise_factor": ("pointwise_cycles_per_mac",),
        "convolution_factor": ("cycles_per_mac",),
        "depthwise_factor": ("depthwise_cycles_per_mac",),
        "dense_factor": ("matrix_vector_cycles_per_mac",),
        "pool_factor": ("pool_cycles_per_element",),
        "softmax_factor": ("softmax_cycles_per_element",),
        "float_factor": ("float_dense_cycles_per_mac", "reference_cycles_per_mac"),
        "scalar_factor": ("scalar_cycles_per_step",),
        "copy_factor": ("copy_cycles_per_byte",),
        "int16_factor": ("int16_factor",),
        "cycles_per_operator": ("cycles_per_operator",),
    },
    "vx": {
        **{name: (name,) for name in ("cycles_per_output", "depthwise_cycles_per_mac", "reduce_cycles_per_step")},
        "shader_cycles_per_mac": ("shader_cycles_per_element",),
        "float_cycles_per_mac": ("shader_cycles_per_element",),
        "cycles_per_shader": ("cycles_per_layer",),
        "vector_cycles_per_element": ("tensor_cycles_per_element",),
        "lookup_cycles_per_element": ("tensor_cycles_per_element",),
    },
}  # fmt: skip


@functools.cache
def _release() -> Table:
    return tomllib.loads(Path(__file__).with_name("format_1.toml").read_text(encoding="utf-8"))


def had_engine(chip: str, unit: str) -> bool:
    return unit in _release().get(chip, {})


def _released(chip: str, unit: str) -> dict[str, float]:
    values = _release()[chip][unit]
    return _released(values, unit) if isinstance(values, str) else dict(values)


def nearest_chip(engine: Table, unit: str) -> str | None:
    """For an engine that builds on none: the built-in chip whose coefficients it has most nearly copied."""
    stated = _values(engine)

    def distance(chip: str) -> tuple[int, float]:
        released = _released(chip, unit)
        shared = stated.keys() & released.keys()
        return -len(shared), sum(abs(math.log(stated[name] / released[name])) for name in shared)

    chip = min((chip for chip in _release() if had_engine(chip, unit)), key=distance)
    return chip if distance(chip)[0] else None


def renamed(engine: Table) -> Table:
    family = engine.get("family")
    return engine | {"family": _FAMILIES.get(family, family)} if isinstance(family, str) else engine


def migrated(engine: Table, chip: str, unit: str, today: Table) -> Table:
    """`engine` with today's coefficients. It builds on `chip`, whose own engine is now `today`.

    A figure that a user wrote stands if its name is still in use. Those of a whole set, as `calibrate` writes,
    mean something only together, so each becomes a ratio.
    """
    stated, released = _values(engine), _released(chip, unit)
    ratios = {name: stated[name] / released[name] for name in stated.keys() & released.keys()}
    is_whole_set = len(ratios) > len(released) / 2
    ancestors = _ANCESTORS.get(today["family"], {})
    coefficients = {
        name: given
        for name, given in engine["coefficients"].items()
        if name not in ratios
        or (name in today["coefficients"] and not is_whole_set and name not in ancestors)
    }
    for name, built_in in today["coefficients"].items():
        sources = ancestors.get(name, (name,))
        if name not in coefficients and any(source in ratios for source in sources):
            ratio = geometric_mean(ratios[source] for source in sources if source in ratios)
            coefficients[name] = built_in | {"value": built_in["value"] * ratio}
    engine = engine | {"coefficients": coefficients}
    if is_whole_set and today["family"] == "cmsis-nn":
        return _widened(engine, 1 / median(ratios.values()))
    return engine


def _widened(engine: Table, factor: float) -> Table:
    """Format 1 was up to six times too slow for some Cortex-M models, and today's costs are not.

    A correction towards faster may have mended just that, so the range also reaches the uncorrected time.
    """
    evidence = engine.get("evidence")
    stated = evidence.get("range_factor") if isinstance(evidence, dict) else None
    if not isinstance(stated, int | float) or factor <= 1:
        return engine
    return engine | {"evidence": engine["evidence"] | {"range_factor": stated * factor}}


def _values(engine: Table) -> dict[str, float]:
    """The well-formed ones. The others are left for the schema to refuse."""
    coefficients = engine.get("coefficients")
    given = {
        name: each.get("value") if isinstance(each, dict) else each
        for name, each in (coefficients.items() if isinstance(coefficients, dict) else ())
    }
    return {
        name: value
        for name, value in given.items()
        if isinstance(value, int | float) and 0 < value < math.inf
    }

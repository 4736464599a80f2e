"""Samples from a `.npy` or `.npz` file."""

import shutil
import zipfile
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from npuscope.errors import InputError
from npuscope.graph.model import Graph, Shape, Tensor, format_shape
from npuscope.graph.sizing import keras_name
from npuscope.graph.values import Array, levels_of, real_values
from npuscope.measure.pipeline.folder import listed
from npuscope.optimizer.samples import Sample, pixel_range, portable
from npuscope.options import DATA, NORMALISE, worded
from npuscope.process.cleanup import writing_scratch

NPY_MAGIC = b"\x93NUMPY"
_MOST_CLIPPED = 0.25


class Stored(NamedTuple):
    name: str
    path: Path
    shape: Shape
    dtype: str


class Layout(NamedTuple):
    """How an array holds an input's samples."""

    array: Stored
    rows: int | None
    """How many of its rows make one sample. `None` if the whole array is one."""
    channels_first: bool = False

    @property
    def samples(self) -> int:
        return 1 if self.rows is None else self.array.shape[0] // self.rows


@dataclass
class Arrays:
    source: str
    inputs: list[Tensor]
    layouts: list[list[Layout]]
    """For each input, one array of all its samples, or one array for each."""
    pixel_scaling: tuple[Array, Array] | None = None
    """The gains and biases by channel that turn pixels into the values of the only input."""

    @property
    def count(self) -> int:
        return sum(layout.samples for layout in self.layouts[0])

    def read(self, item: int) -> Sample:
        return Sample(
            [self._read(tensor, own, item) for tensor, own in zip(self.inputs, self.layouts, strict=True)]
        )

    def full_range(self, position: int) -> tuple[float, float] | None:
        return pixel_range(*self.pixel_scaling) if self.pixel_scaling and self.inputs[0].is_float else None

    def _read(self, tensor: Tensor, layouts: list[Layout], item: int) -> Array:
        array, rows, channels_first = layouts[item if layouts[1:] else 0]
        # The file is mapped anew each time, since pages that stay mapped count as our memory.
        mapped = np.load(array.path, mmap_mode="r")
        values = np.array(mapped if rows is None else mapped[item * rows : (item + 1) * rows])
        if channels_first:
            values = np.moveaxis(values.reshape(_channels_first(tensor.shape)), 1, -1)
        values = values.reshape(tensor.shape)
        if values.dtype.kind == "f" and not (np.abs(values) <= np.finfo(np.float32).max).all():
            raise InputError(f"Sample {item} of {self.source} holds NaN or infinity. Remove or correct it.")
        if self.pixel_scaling:
            values = values * self.pixel_scaling[0] + self.pixel_scaling[1]
            if not tensor.is_float:
                values = np.rint(values).clip(*_limits(tensor)).astype(tensor.dtype)
        return self._in_type(values, tensor, item)

    def _in_type(self, values: Array, tensor: Tensor, item: int) -> Array:
        """For a quantised input, integers are its levels, and floats are real values."""
        if tensor.is_float or tensor.dtype == "bool":
            return np.ascontiguousarray(values, tensor.dtype)
        low, high = _limits(tensor)
        if values.dtype.kind == "f" and tensor.quantisation:
            low, high = real_values(np.array([low - 1, high + 1]), tensor.quantisation).tolist()
            if ((values < low) | (values > high)).mean() <= _MOST_CLIPPED:
                return np.ascontiguousarray(levels_of(values, tensor.quantisation, tensor.dtype))
        elif low <= values.min() and values.max() <= high and np.array_equal(values, np.rint(values)):
            return np.ascontiguousarray(values, tensor.dtype)
        raise InputError(
            f"Sample {item} of {self.source} goes from {values.min():.4g} to {values.max():.4g}, but the "
            f"{tensor.dtype} input {tensor.name!r} holds {low:.4g} to {high:.4g}.\n"
            f"Give the values that the model takes, or add {NORMALISE} for pixels."
        )


def open_arrays(path: Path, graph: Graph, scratch: Path, *, is_onnx: bool) -> Arrays:
    """An ONNX model's samples may have their channels first, as its inputs had."""
    stored = _unpacked(path, scratch)
    inputs = graph.main.inputs
    fitting = [[found for each in stored if (found := _layout(each, tensor, is_onnx))] for tensor in inputs]
    all_fit_one_input = len(inputs) == 1 and len(stored) == len(fitting[0]) > 1
    if all_fit_one_input and all(each.samples == 1 for each in fitting[0]):
        return Arrays(str(path), portable(inputs), [[each._replace(rows=None) for each in fitting[0]]])
    layouts = [_choose(path, graph, at, stored, own) for at, own in enumerate(fitting)]
    if len({layout.array for layout in layouts}) < len(inputs):
        raise InputError(f"{graph.name} has {len(inputs)} inputs. Give a .npz with {_wanted(graph)}.")
    if len({layout.samples for layout in layouts}) > 1:
        counts = ", ".join(f"{layout.samples} in {layout.array.name!r}" for layout in layouts)
        raise InputError(
            f"The arrays of {path} hold unlike numbers of samples: {counts}. Give each input as many."
        )
    return Arrays(str(path), portable(inputs), [[layout] for layout in layouts])


def _unpacked(path: Path, scratch: Path) -> list[Stored]:
    """A `.npz` is copied out, since a compressed array cannot be read in part."""
    try:
        with path.open("rb") as file:
            if file.read(len(NPY_MAGIC)) == NPY_MAGIC:
                return [_stored(path.name, path.absolute())]
        with zipfile.ZipFile(path) as archive:
            names = [name for name in archive.namelist() if name.endswith(".npy")]
            for at, name in enumerate(names):
                with (
                    archive.open(name) as packed,
                    writing_scratch(),
                    (scratch / f"{at}.npy").open("wb") as file,
                ):
                    shutil.copyfileobj(packed, file)
        if names:
            return [
                _stored(name.removesuffix(".npy"), scratch / f"{at}.npy") for at, name in enumerate(names)
            ]
    except (zipfile.BadZipFile, zlib.error, ValueError, EOFError, RuntimeError, SyntaxError):
        pass
    raise InputError(
        f"{path} holds no plain NumPy arrays of numbers, or is damaged. Save it with numpy.save."
    )


def _stored(name: str, path: Path) -> Stored:
    mapped = np.load(path, mmap_mode="r", allow_pickle=False)
    return Stored(name, path, mapped.shape, mapped.dtype.name if mapped.dtype.kind in "biuf" else "")


def _layout(array: Stored, tensor: Tensor, is_onnx: bool) -> Layout | None:
    """Axes of length 1 do not count, so that grey images need no axis for their channel."""
    forms = [(tensor.shape, False)]
    if is_onnx and len(tensor.shape) > 2:
        forms.append((_channels_first(tensor.shape), True))
    for shape, channels_first in forms if array.dtype else ():
        if array.shape and _long(array.shape[1:]) == _long(shape):
            return Layout(array, 1, channels_first)
        if array.shape and shape and _long(array.shape[1:]) == _long(shape[1:]):
            return Layout(array, shape[0], channels_first)
        if _long(array.shape) == _long(shape):
            return Layout(array, None, channels_first)
    return None


def _choose(
    path: Path, graph: Graph, position: int, stored: Sequence[Stored], fitting: list[Layout]
) -> Layout:
    tensor = graph.main.inputs[position]
    named = [each for each in stored if each.name in _names(graph, position)]
    named = named or [each for each in stored if each.name == f"arr_{position}" and graph.main.inputs[1:]]
    chosen = [each for each in fitting if not named or each.array in named]
    if len(chosen) == 1:
        return chosen[0]
    if chosen:
        names = listed([each.array.name for each in chosen])
        raise InputError(
            f"Several arrays of {path} suit the input {tensor.name!r}: {names}.\nSave only {_wanted(graph)}."
        )
    held = listed(
        [f"{format_shape(each.shape)} {each.dtype or 'non-numeric'} values" for each in named or stored]
    )
    raise InputError(
        f"{path} holds {held}, but {graph.name} takes {_wanted(graph)}.\nReshape or transpose the samples."
    )


def _names(graph: Graph, position: int) -> list[str]:
    """The signature's name for an input, the name that Keras had for it, and the tensor's own."""
    tensor = graph.main.inputs[position]
    entries = [each for each in graph.signatures.values() if not each.subgraph]
    aliases = [alias for each in entries for alias, at in each.inputs.items() if at == position]
    return [*aliases, keras_name(tensor), tensor.name]


def _wanted(graph: Graph) -> str:
    """The arrays that would do."""
    shapes = ["x".join(["N", *map(str, each.shape[each.shape[:1] == (1,) :])]) for each in graph.main.inputs]
    if len(shapes) == 1:
        return f"an array of {shapes[0]}"
    return "the arrays " + listed([f"{_names(graph, at)[0]} of {shape}" for at, shape in enumerate(shapes)])


def data_hint(graph: Graph, *, takes_images: bool) -> str:
    images = worded("a folder of images, or ", "images, or ") if takes_images else ""
    give = worded(f"Give {DATA}", f"Upload as {DATA}")
    return f"{give} {images}a .npy or .npz with {_wanted(graph)}: about 200 samples of real input."


def _channels_first(shape: Shape) -> Shape:
    return (shape[0], shape[-1], *shape[1:-1])


def _long(shape: Shape) -> list[int]:
    return [size for size in shape if size != 1]


def _limits(tensor: Tensor) -> tuple[float, float]:
    return np.iinfo(tensor.dtype).min, np.iinfo(tensor.dtype).max

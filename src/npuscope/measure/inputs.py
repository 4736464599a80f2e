"""Reads the files that a user gives as a model's inputs."""

import io
import os
from collections.abc import Sequence
from pathlib import Path

from npuscope.errors import InputError
from npuscope.files import read_limited
from npuscope.graph.model import Graph, Tensor

_LIMIT_BYTES = 512 << 20
_NPY_MAGIC = b"\x93NUMPY"


def read_inputs(paths: Sequence[str | os.PathLike[str]], graph: Graph) -> list[bytes]:
    """The raw bytes of each input, from a `.npy` file or from one that already holds just those."""
    tensors = graph.main.inputs
    if paths and len(paths) != len(tensors):
        names = ", ".join(repr(tensor.name) for tensor in tensors[:8])
        raise InputError(
            f"The model has {len(tensors)} inputs ({names}). Give one --input for each, in that order."
        )
    return [_read(Path(path), tensor) for path, tensor in zip(paths, tensors, strict=False)]


def _read(path: Path, tensor: Tensor) -> bytes:
    content = read_limited(path, _LIMIT_BYTES, "an input")
    wanted = f"input {tensor.name!r} is {tensor.dtype} {list(tensor.shape)}"
    if content.startswith(_NPY_MAGIC):
        return _from_npy(path, content, tensor, wanted)
    if len(content) != tensor.size_bytes:
        raise InputError(
            f"{path} has {len(content):,} bytes, but {wanted}, which is {tensor.size_bytes:,}. "
            "Give raw bytes or a .npy file; for pictures, use --images."
        )
    return content


def _from_npy(path: Path, content: bytes, tensor: Tensor, wanted: str) -> bytes:
    import numpy as np

    try:
        array = np.load(io.BytesIO(content), allow_pickle=False)
    except Exception:  # numpy evaluates the header, and lets many kinds of error through
        raise InputError(
            f"{path} is not a plain NumPy array, or is damaged. Save it with numpy.save."
        ) from None
    if array.dtype.name != tensor.dtype or array.squeeze().shape != tuple(n for n in tensor.shape if n != 1):
        raise InputError(f"{path} is {array.dtype.name} {list(array.shape)}, but {wanted}. Convert it first.")
    return bytes(array.astype(array.dtype.newbyteorder("<")).tobytes())

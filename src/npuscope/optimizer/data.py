"""From `--data` and its companions to samples, and to a way of reading and scoring the model's answers."""

import os
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from npuscope.errors import InputError
from npuscope.files import decode_text, read_limited
from npuscope.graph.edits.trim import Parts
from npuscope.graph.model import Graph
from npuscope.measure.pipeline.class_truth import ClassTruth
from npuscope.measure.pipeline.folder import SUFFIXES, ImageFolder
from npuscope.measure.pipeline.heads import Head, find_head
from npuscope.measure.pipeline.inputs import ImageTensor, find_image_input, input_spec, stated_normalisation
from npuscope.measure.pipeline.label_list import Label
from npuscope.measure.pipeline.labels import class_names
from npuscope.measure.pipeline.options import PipelineOptions
from npuscope.measure.pipeline.plan import Plan, decoder_spec
from npuscope.measure.pipeline.scores import Prediction, Scores
from npuscope.measure.pipeline.truth import LIMIT_BYTES, score_run
from npuscope.optimizer.arrays import NPY_MAGIC, Arrays, data_hint, open_arrays
from npuscope.optimizer.samples import Images, Samples, Seeded, portable
from npuscope.optimizer.scaling import usual_scalings
from npuscope.options import BGR, NORMALISE, RESIZE
from npuscope.profile import Notice

Scoring = Callable[[dict[int, Prediction], set[int]], Scores]
"""Takes the predictions, and the samples that were left out on purpose."""


@dataclass
class Data:
    samples: Samples
    head: Head
    decoder: dict[str, Any]
    image_size: tuple[int, int]
    """The width and height of the model's image input."""
    names: list[str] = field(default_factory=list)
    """Of the images."""
    score: Scoring | None = None
    warnings: list[Notice] = field(default_factory=list)
    scaled: dict[str, Samples] = field(default_factory=dict)
    """The samples under each scaling that their pixels may need, if neither the user nor the model says which."""

    @property
    def forms(self) -> list[Samples]:
        """Those that the result must be right for."""
        return list(self.scaled.values()) or [self.samples]

    @property
    def is_seeded(self) -> bool:
        return isinstance(self.samples, Seeded)


def open_data(options: PipelineOptions, graph: Graph, scratch: Path, *, is_onnx: bool) -> Data:
    """`options.images` is the data, in any form."""
    path, image = options.images, _image_input(graph)
    head = find_head(graph, image, options.decoder)
    size = (image.width, image.height) if image else (1, 1)
    data = Data(Seeded(portable(graph.main.inputs)), head, decoder_spec(head, options)[0], size)
    if path is None:
        return data
    if not os.path.exists(path):
        raise InputError(f"{path} does not exist.\n{what_to_give(graph)}")
    try:
        if os.path.isdir(path) or path.name.lower().endswith(SUFFIXES):
            data = _with_images(data, options, graph, image)
        else:
            data = _with_arrays(
                data, open_arrays(path, graph, scratch, is_onnx=is_onnx), options, graph, image
            )
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    if (count := data.samples.count) < 2:
        held = "only one sample" if count else "no sample"
        raise InputError(
            f"{path} holds {held}, and the proof needs others than calibration does.\n{what_to_give(graph)}"
        )
    return data


def what_to_give(graph: Graph) -> str:
    return data_hint(graph, takes_images=_image_input(graph) is not None)


def _image_input(graph: Graph) -> ImageTensor | None:
    with suppress(InputError):
        return find_image_input(graph) if len(graph.main.inputs) == 1 else None
    return None


def _with_images(data: Data, options: PipelineOptions, graph: Graph, image: ImageTensor | None) -> Data:
    if image is None:
        raise InputError(
            f"{graph.name} takes more than one grey or colour image, or something else.\n{what_to_give(graph)}"
        )
    plan = Plan(Parts(graph), options)
    folder, truth = plan.folder, plan.truth
    assert folder
    paths, spec = [(folder.root / name).absolute() for name in folder.names], plan.params(1)["input"]
    return replace(
        data,
        samples=Images(paths, spec),
        names=folder.names,
        score=partial(score_run, truth, folder) if truth else None,
        warnings=list(folder.warnings),
        scaled={
            name: Images(paths, input_spec(image, name, spec["resize"], options.bgr))
            for name in _open_scalings(options, graph, image)
        },
    )


def _open_scalings(options: PipelineOptions, graph: Graph, image: ImageTensor) -> tuple[str, ...]:
    """The pixels' 256 levels fill an 8-bit input, whatever they stand for."""
    is_known = options.normalise != "auto" or image.tensor.dtype in ("int8", "uint8")
    return () if is_known or stated_normalisation(graph, image) else usual_scalings(image.channels)


def _as_pixels(arrays: Arrays, image: ImageTensor, normalise: str) -> Arrays:
    spec = input_spec(image, normalise, "stretch", bgr=False)
    shape = (-1, 1, 1) if image.layout == "nchw" else (-1,)
    return replace(arrays, pixel_scaling=(np.reshape(spec["gain"], shape), np.reshape(spec["bias"], shape)))


def _with_arrays(
    data: Data, arrays: Arrays, options: PipelineOptions, graph: Graph, image: ImageTensor | None
) -> Data:
    if options.resize != "auto" or options.bgr:
        raise InputError(
            f"{RESIZE} and {BGR} are for a folder of images. Prepare the arrays as the model takes them."
        )
    layout, notes = arrays.layouts[0][0], []
    if options.normalise != "auto":
        if image is None:
            raise InputError(
                f"{NORMALISE} is for one grey or colour image, which {graph.name} does not take."
            )
        arrays = _as_pixels(arrays, image, options.normalise)
    elif image and image.tensor.is_float and layout.array.dtype == "uint8":
        names = _open_scalings(options, graph, image)
        data = replace(data, scaled={name: _as_pixels(arrays, image, name) for name in names})
        arrays = _as_pixels(arrays, image, stated_normalisation(graph, image) or "0..255")
    if layout.channels_first:
        message = "The samples' channels were moved last, as the model's were."
        notes = [Notice(code="proof_adapted", message=message)]
    score = _array_scoring(options, graph, data.head, arrays.count) if options.ground_truth else None
    return replace(data, samples=arrays, score=score, warnings=notes)


def _array_scoring(options: PipelineOptions, graph: Graph, head: Head, count: int) -> Scoring:
    path = options.ground_truth
    assert path
    if head.kind != "classifier":
        raise InputError(
            "With arrays, --ground-truth scores only a classifier. For mAP, give a folder of images."
        )
    classes = _read_classes(path)
    if len(classes) != count:
        raise InputError(
            f"{path} has {len(classes):,} classes for {count:,} samples. Give one for each, in their order."
        )
    folder = ImageFolder(path.parent, [str(item) for item in range(count)])
    labels = [Label(f"{path}, sample {item}", str(item), value) for item, value in enumerate(classes)]
    names = class_names(graph, head.class_count, options.labels)
    truth = ClassTruth(labels, folder, head.class_count or 0, names, options.label_offset)
    return partial(score_run, truth, folder)


def _read_classes(path: Path) -> list[int | str]:
    """A `.npy` of numbers or of one-hot rows, or a text with a number or a name on each line."""
    content = read_limited(path, LIMIT_BYTES, "a ground-truth file")
    if not content.startswith(NPY_MAGIC):
        lines = filter(None, map(str.strip, decode_text(content).splitlines()))
        return [int(line) if line.isdecimal() else line for line in lines]
    with suppress(ValueError, TypeError, EOFError, SyntaxError):
        classes = np.atleast_1d(np.load(path, allow_pickle=False).squeeze())
        classes = classes.argmax(1) if classes.ndim == 2 else classes
        if classes.ndim == 1 and np.array_equal(classes, classes.astype(int)):
            return list(classes.astype(int).tolist())
    raise InputError(f"{path} is no array of class numbers. Save one number for each sample.")

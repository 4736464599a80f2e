"""Reads a ground-truth file for the kind of model at hand, and scores a run by it."""

import json
from pathlib import Path
from typing import Any

from npuscope.errors import InputError
from npuscope.files import decode_text, read_limited
from npuscope.graph.model import Graph
from npuscope.measure.pipeline.box_truth import BoxTruth
from npuscope.measure.pipeline.class_truth import ClassTruth
from npuscope.measure.pipeline.folder import ImageFolder, listed
from npuscope.measure.pipeline.heads import DETECTORS, Head
from npuscope.measure.pipeline.inputs import describe
from npuscope.measure.pipeline.label_list import labels_in_json, labels_in_text
from npuscope.measure.pipeline.labels import class_names
from npuscope.measure.pipeline.scores import Prediction, Scores
from npuscope.profile import Notice

LIMIT_BYTES = 256 << 20

Truth = BoxTruth | ClassTruth
"""Its `items` are the folder's images that it has an answer for, and `absent` those that the folder lacks."""


def read_truth(
    path: Path, graph: Graph, head: Head, folder: ImageFolder, labels: Path | None, offset: int | None
) -> Truth:
    if head.kind == "none":
        raise InputError(
            f"Cannot score the outputs of {graph.name} ({describe(graph.main.outputs)}).\n"
            "That needs a classifier, an SSD with its post-processing, or a YOLOv5/v8. See --decoder and --tail."
        )
    data, source = read_limited(path, LIMIT_BYTES, "a ground-truth file"), str(path)
    if data.startswith(b"PK\x03\x04"):
        raise InputError(f"{source} is a workbook or an archive. Save the list as CSV.")
    text = decode_text(data)
    is_json = path.suffix.lower() == ".json" or text.lstrip().startswith(("{", "["))
    document = _json(text, source) if is_json else None
    names = class_names(graph, head.class_count, labels)
    truth: Truth
    if head.kind in DETECTORS:
        truth = BoxTruth(document, source, folder, head.class_count, names, offset)
    elif isinstance(document, dict) and "annotations" in document:
        raise InputError(
            f"{source} is a COCO file, but {graph.name} is a classifier. Write lines like 'cat.jpg,3'."
        )
    else:
        entries = (
            labels_in_json(document, source, folder)
            if isinstance(document, dict | list)
            else labels_in_text(text, source, folder)
        )
        truth = ClassTruth(entries, folder, head.class_count or 0, names, offset)
    if not truth.items:
        raise InputError(
            f"{source} covers none of the images in {folder.root}. Check that they belong together."
        )
    return truth


def score_run(
    truth: Truth, folder: ImageFolder, predictions: dict[int, Prediction], skipped: set[int]
) -> Scores:
    """Score the images that both ran and have an answer, and say which others there were."""
    known = truth.items
    scores = truth.score({item: found for item, found in predictions.items() if item in known})
    unlabelled = [folder.names[at] for at in sorted(set(predictions) - known)]
    not_reached = [folder.names[at] for at in sorted(known - set(predictions) - skipped)]
    for code, what, names in (
        ("images_unlabelled", "have no ground truth", unlabelled),
        ("images_absent", "are in the ground truth but not in the folder", truth.absent),
        ("images_not_reached", "lay beyond --frames", not_reached),
    ):
        if names:
            message = f"The accuracy leaves out images that {what} ({len(names):,}): {listed(names)}."
            scores.warnings.append(Notice(code=code, message=message))
    return scores


def _json(text: str, source: str) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        raise InputError(
            f"{source}, line {error.lineno}: not valid JSON ({error.msg}). Correct it."
        ) from None
    except (RecursionError, ValueError):
        raise InputError(
            f"{source} is nested too deeply, or holds too long a number. Export it again."
        ) from None

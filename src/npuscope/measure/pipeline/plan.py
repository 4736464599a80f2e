"""One pipeline run: what the probe is asked to do, and what its reply adds to the profile."""

import contextlib
from pathlib import Path
from typing import Any

from npuscope.errors import InputError
from npuscope.graph.edits.trim import Parts
from npuscope.graph.model import Graph
from npuscope.measure.pipeline.figures import pipeline_findings, pipeline_warnings, read_pipeline
from npuscope.measure.pipeline.folder import ImageFolder, list_images, listed, storable
from npuscope.measure.pipeline.heads import DETECTORS, Head, find_head
from npuscope.measure.pipeline.inputs import (
    ImageTensor,
    find_image_input,
    input_spec,
    scale_of,
    stated_normalisation,
)
from npuscope.measure.pipeline.options import PipelineOptions
from npuscope.measure.pipeline.scores import Prediction, Scores
from npuscope.measure.pipeline.truth import read_truth, score_run
from npuscope.measure.pipeline.verification import compared_outputs, reference_parts, score_comparison
from npuscope.probe.pipeline.runner import SkipFrame
from npuscope.profile import Notice, Profile
from npuscope.units import count_text

# An application drops weak detections, whereas mAP needs the whole precision-recall curve.
_APPLICATION_SCORE, _SCORING_SCORE = 0.25, 0.001
# The values at which Ultralytics validates each family.
_IOU_THRESHOLDS = {"yolov5": 0.6, "yolov8": 0.7}
_FLOAT_NORMALISATIONS = {"ssd": "-1..1", "yolov5": "0..1", "yolov8": "0..1"}


class Plan:
    """Reads and checks every file of the user's on creation, so that a mistake costs no time on the board."""

    def __init__(self, parts: Parts, options: PipelineOptions, reference: Graph | None = None) -> None:
        """The images go into the first of the parts, and the answers come out of the last."""
        first, last = parts.chain[0], parts.chain[-1]
        self._parts, self._options = parts, options
        self._settings: dict[str, Any] = {}
        self._scaling_warning: Notice | None = None
        self.folder = list_images(options.images) if options.images else None
        self._reference = reference_parts(parts, reference) if options.verify else None
        image = find_image_input(first) if self.folder else None
        self._head = find_head(last, image, options.decoder)
        spec = image and self._plan_input(image)
        self._images = _images_reached(self.folder, options.frames, spec) if self.folder else []
        decoder, thresholds = decoder_spec(self._head, options)
        if image:
            self._settings.update(decoder=self._head.kind, **thresholds)
        if parts.tail:
            self._settings["tail_sha256"] = parts.tail.sha256
        self._params: dict[str, Any] = {
            "depth": options.depth,
            "frames": options.frames,
            "workers": options.workers,
            "images": len(self._images),
            "input": spec,
            "decoder": image and decoder,
            "chain": list(_named(parts, "model", "")),
            "outputs": output_specs(last),
            "keep_predictions": options.ground_truth is not None,
            "reference": self._reference
            and {
                "chain": list(_named(self._reference, "reference", "reference-")),
                "outputs": output_specs(self._reference.chain[-1]),
                "compared": compared_outputs(last, self._head),
            },
        }
        self.truth = None
        if self.folder and options.ground_truth:
            self.truth = read_truth(
                options.ground_truth,
                parts.model,
                self._head,
                self.folder,
                options.labels,
                options.label_offset,
            )

    def params(self, cores: int) -> dict[str, Any]:
        return {**self._params, "cores": cores}

    def files(self) -> dict[str, Path | bytes]:
        files: dict[str, Path | bytes] = {f"images/{item}": path for item, path in enumerate(self._images)}
        models = _named(self._parts, "model", "")
        if self._reference:
            models |= _named(self._reference, "reference", "reference-")
        return files | {f"{name}.tflite": graph.data for name, graph in models.items() if name != "model"}

    def complete(self, profile: Profile, reply: dict[str, Any], neutron_mode: str | None) -> None:
        """Add the probe's reply to the profile of the model alone, which ran in `neutron_mode`."""
        profile.settings.update(self._settings)
        if self.truth and self._scaling_warning:
            profile.warnings.append(self._scaling_warning)
        if self._options.depth is not None:
            self._add_pipeline(profile, reply)
            if reply["neutron_mode"] != neutron_mode:
                message = f"The pipeline ran in {reply['neutron_mode']} mode, unlike the model alone."
                profile.warn("neutron_mode_changed", message)
        if self.folder and self.truth:
            predictions = {item: Prediction(tuple(size), found) for item, size, found in reply["predictions"]}
            skipped = {item for item, _ in reply["skipped"]}
            _add_scores(profile, score_run(self.truth, self.folder, predictions, skipped), "scored_images")
        if self._reference:
            profile.settings["reference_sha256"] = self._reference.model.sha256
            scores = score_comparison(reply["comparison"], self._parts.chain[-1], self._head)
            _add_scores(profile, scores, "verified_inputs")

    def _plan_input(self, image: ImageTensor) -> dict[str, Any]:
        options, kind = self._options, self._head.kind
        resize = options.resize
        if resize == "auto":
            resize = "letterbox" if kind in _IOU_THRESHOLDS else "stretch"
        normalise: str | None = options.normalise
        if normalise == "auto":
            normalise = self._choose_normalisation(image)
        self._settings.update(resize=resize, normalise=normalise or "full range", bgr=options.bgr)
        return input_spec(image, normalise, resize, options.bgr)

    def _choose_normalisation(self, image: ImageTensor) -> str | None:
        tensor = image.tensor
        stated = stated_normalisation(self._parts.chain[0], image)
        if tensor.dtype in ("uint8", "int8"):
            # Every usual scaling but ImageNet's, once quantised, leaves the pixels' own 256 levels.
            if stated or scale_of(tensor) == (1, 0):
                return stated if stated == "imagenet" else None
            assumed = None
        elif known := stated or _FLOAT_NORMALISATIONS.get(self._head.kind):
            return known
        else:
            assumed = "0..255" if not tensor.is_float and scale_of(tensor) == (1, 0) else "0..1"
        message = (
            f"The model does not say how pixels are scaled, so they fill {assumed or 'its range'}. "
            "If it was trained otherwise, its accuracy suffers: add --normalise."
        )
        self._scaling_warning = Notice(code="normalisation_assumed", message=message)
        return assumed

    def _add_pipeline(self, profile: Profile, reply: dict[str, Any]) -> None:
        options, names = self._options, self.folder.names if self.folder else []
        damaged = listed([f"{names[item]} ({reason})" for item, reason in reply["skipped"]])
        if not reply["trials"]:
            raise InputError(f"No image in {options.images} could be decoded: {damaged}. Check the files.")
        pipeline = read_pipeline(reply["trials"], options.budget_ms, swept=options.depth == "sweep")
        pipeline.skipped = [storable(names[item]) for item, _ in reply["skipped"]]
        profile.pipeline = pipeline
        profile.findings[:0] = pipeline_findings(pipeline, options.budget_ms)
        profile.warnings += pipeline_warnings(pipeline, options.budget_ms)
        profile.settings.update(depth=options.depth, pipeline_peak_rss_bytes=reply["peak_rss_bytes"])
        if options.budget_ms:
            profile.settings["budget_ms"] = options.budget_ms
        if self.folder:
            profile.settings["images"] = len(names)
            profile.warnings += self.folder.warnings
            if self._head.kind == "none":
                message = (
                    "The outputs were not decoded, so the real frame rate is lower. See --decoder and --tail."
                )
                profile.warn("no_decoder", message)
        if count := len(pipeline.skipped):
            profile.warn("images_skipped", f"Skipped {count_text(count, 'damaged image')}: {damaged}.")
        if refused := reply.get("refused"):
            profile.warn("sweep_cut_short", f"Depth {refused['depth']} would not start: {refused['reason']}")


def _images_reached(folder: ImageFolder, frames: int | None, spec: Any) -> list[Path]:
    """The images that `frames` frames take. A damaged one gives no frame, so the next is needed too."""
    paths = [folder.root / name for name in folder.names]
    if frames is None or frames >= len(paths):
        return paths
    from npuscope.probe.pipeline.images import ImageInput

    reader, sound = ImageInput(spec), 0
    for count, path in enumerate(paths, 1):
        with contextlib.suppress(OSError, SkipFrame):
            reader.decode(path.read_bytes())
            sound += 1
        if sound == frames:
            return paths[:count]
    return paths


def _named(parts: Parts, name: str, prefix: str) -> dict[str, Graph]:
    """In the order in which they run, by the names of their files on the board."""
    graphs = {f"{prefix}head": parts.head, name: parts.model, f"{prefix}tail": parts.tail}
    return {key: graph for key, graph in graphs.items() if graph}


def decoder_spec(head: Head, options: PipelineOptions) -> tuple[dict[str, Any], dict[str, float]]:
    """What the probe's decoder takes, and the thresholds among that."""
    thresholds = {}
    if head.kind in DETECTORS:
        usual = _SCORING_SCORE if options.ground_truth else _APPLICATION_SCORE
        thresholds["score_threshold"] = usual if options.score_threshold is None else options.score_threshold
    if head.kind in _IOU_THRESHOLDS:
        usual = _IOU_THRESHOLDS[head.kind]
        thresholds["iou_threshold"] = usual if options.iou_threshold is None else options.iou_threshold
    layout = {key: getattr(head, key) for key in ("kind", "class_count", "anchors", "features_first")}
    return {**layout, **head.positions, **thresholds}, thresholds


def output_specs(graph: Graph) -> list[dict[str, Any]]:
    specs = []
    for tensor in graph.main.outputs:
        scale, zero_point = scale_of(tensor)
        specs.append({"dtype": tensor.dtype, "scale": scale, "zero_point": zero_point})
    return specs


def _add_scores(profile: Profile, scores: Scores, count_setting: str) -> None:
    profile.accuracy = {**(profile.accuracy or {}), **scores.accuracy}
    profile.settings[count_setting] = scores.images
    # A wrong answer matters more than any remark on speed.
    profile.warnings[:0] = scores.warnings

"""What a user asks of a pipeline run, checked before any board is touched."""

from dataclasses import dataclass, fields
from pathlib import Path

from npuscope.errors import InputError
from npuscope.options import DECODER, RESIZE

MAX_THREADS = 64
MAX_FRAMES = 10_000_000

_NEED_IMAGES = (
    "workers", "resize", "normalise", "bgr", "decoder", "score_threshold", "iou_threshold", "ground_truth",
)  # fmt: skip


@dataclass(frozen=True)
class PipelineOptions:
    images: Path | None = None
    depth: int | str | None = None
    """A number, "auto" or "sweep". `None` runs no pipeline, for a run that only verifies."""
    frames: int | None = None
    workers: int | None = None
    budget_ms: float | None = None
    resize: str = "auto"
    normalise: str = "auto"
    bgr: bool = False
    decoder: str = "auto"
    score_threshold: float | None = None
    iou_threshold: float | None = None
    ground_truth: Path | None = None
    labels: Path | None = None
    label_offset: int | None = None
    verify: bool = False

    def __post_init__(self) -> None:
        for name, choices in (("resize", RESIZE.choices), ("decoder", DECODER.choices)):
            if (value := getattr(self, name)) not in choices:
                raise InputError(f"Cannot use {value!r} for {_flag(name)}. Choose from {', '.join(choices)}.")
        for name, most in (("frames", MAX_FRAMES), ("workers", MAX_THREADS)):
            if (value := getattr(self, name)) is not None and not 1 <= value <= most:
                raise InputError(f"Cannot use {value} for {_flag(name)}. Give a number from 1 to {most:,}.")
        for name in ("score_threshold", "iou_threshold"):
            if (value := getattr(self, name)) is not None and not 0 <= value <= 1:
                raise InputError(f"Cannot use {value} for {_flag(name)}. Give a number from 0 to 1.")
        self._require(_NEED_IMAGES, self.images, "--images DIR")
        self._require(("labels", "label_offset"), self.ground_truth, "--ground-truth FILE")
        self._require(("frames", "budget_ms"), self.depth, "--images DIR or --depth N")

    def _require(self, names: tuple[str, ...], needed: object, flags: str) -> None:
        for field in fields(self):
            if field.name in names and needed is None and getattr(self, field.name) != field.default:
                raise InputError(f"{_flag(field.name)} has no effect by itself. Add {flags}.")


def parse_depth(depth: int | str) -> int | str:
    text = str(depth).strip().lower()
    if text in ("auto", "sweep"):
        return text
    if text.isdecimal() and len(text) < 10 and 1 <= int(text) <= MAX_THREADS:
        return int(text)
    raise InputError(
        f"Cannot use {depth!r} for --depth. Give a number from 1 to {MAX_THREADS}, auto or sweep."
    )


def _flag(name: str) -> str:
    return "--" + name.removesuffix("_ms").replace("_", "-")

"""The work of each stage for one job: its images, if it has any, and its model."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from ..errors import ProbeError
from ..job import Job
from ..session import Session
from .runner import Frame, SkipFrame, Station

if TYPE_CHECKING:
    from .decoders import Decoder


class Stages:
    def __init__(self, job: Job) -> None:
        self._job, self._params = job, job.params
        self.images: int = job.params["images"]
        self.skipped: dict[int, str] = {}
        self.predictions: dict[int, tuple[tuple[int, int], list[Any]]] = {}
        """The upright size of each image and what the model found in it, when the run is to be scored."""
        self._sides: dict[str, list[Session]] = {"head": [], "tail": []}
        """For each worker, a session of what was cut from that end of the model."""
        if self.images:
            try:
                from .images import ImageInput
            except ImportError as error:
                raise ProbeError(
                    f"The board's Python cannot load what images need: {error}.\n"
                    "Install numpy and Pillow there, or use --depth without --images."
                ) from error
            self._input = ImageInput(job.params["input"])
            self._decoder = self.decoder(job.params["outputs"])

    def decoder(self, outputs: Sequence[dict[str, Any]]) -> Decoder:
        from .decoders import Decoder

        return Decoder(self._params["decoder"], outputs, self._input.size)

    def stations(self, sessions: Sequence[Session], workers: dict[str, int]) -> list[Station]:
        """The line of stations for one inference slot a session. A stage not in `workers` gets one."""
        if not self.images:
            return [Station({"inference": lambda _, slot: sessions[slot].invoke()}, len(sessions))]
        heads = self._open_side("head", max(workers.get("preprocess", 1), len(sessions)))
        tails = self._open_side("tail", workers.get("postprocess", 1))
        results = len(tails[0].inputs) if tails else len(self._params["outputs"])

        def preprocess(frame: Frame, slot: int) -> None:
            self._preprocess(frame, slot)
            frame.data = {self._params["input"]["position"]: frame.data}
            if heads:
                _write(heads[slot], frame.data)
                frame.data = _invoke(heads[slot], len(sessions[0].inputs))

        def infer(frame: Frame, slot: int) -> None:
            frame.data = _invoke(sessions[slot], results)

        def copy_and_infer(frame: Frame, slot: int) -> None:
            _write(sessions[slot], frame.data)
            infer(frame, slot)

        def preprocess_in_place(frame: Frame, slot: int) -> None:
            preprocess(frame, slot)
            _write(sessions[slot], frame.data)

        def postprocess(frame: Frame, slot: int) -> None:
            if tails:
                _write(tails[slot], frame.data)
                frame.data = _invoke(tails[slot], len(self._params["outputs"]))
            found = self._decoder(list(frame.data.values()), frame.area)
            frame.data = None
            if self._params["keep_predictions"]:
                self.predictions[frame.item] = (frame.area.image_size, found)

        def alone(name: str, work: Any) -> Station:
            return Station({name: work}, workers.get(name, 1))

        if sessions[0].neutron_mode == "zero-copy":
            # The input tensor is the NPU's own buffer, which cannot be written while the NPU reads it.
            middle = [Station({"preprocess": preprocess_in_place, "inference": infer}, len(sessions))]
        else:
            middle = [alone("preprocess", preprocess), Station({"inference": copy_and_infer}, len(sessions))]
        return [
            alone("read", self._read),
            alone("decode", self._decode),
            *middle,
            alone("postprocess", postprocess),
        ]

    def prepared(self, item: int) -> Frame | None:
        """One image as the model's input, or `None` if it is damaged."""
        frame = Frame(item)
        try:
            for work in (self._read, self._decode, self._preprocess):
                work(frame, 0)
        except SkipFrame as reason:
            self.skipped[item] = str(reason)
            return None
        return frame

    def _open_side(self, side: str, count: int) -> list[Session]:
        sessions = self._sides[side]
        while side in self._params["chain"] and len(sessions) < count:
            sessions.append(self._job.open(model=self._job.path(f"{side}.tflite"), cpu="none", threads=1))
            sessions[-1].fill(self._job.seed)
        return sessions

    def _read(self, frame: Frame, _slot: int) -> None:
        try:
            with open(self._job.path(f"images/{frame.item}"), "rb", buffering=0) as file:
                frame.data = file.read()
        except OSError as error:
            raise SkipFrame(error.strerror) from None

    def _decode(self, frame: Frame, _slot: int) -> None:
        frame.data, frame.area = self._input.decode(frame.data)

    def _preprocess(self, frame: Frame, _slot: int) -> None:
        frame.data = self._input.preprocess(frame.data, frame.area)


def _write(session: Session, inputs: dict[int, bytes]) -> None:
    for position, content in inputs.items():
        session.write(position, content)


def _invoke(session: Session, outputs: int) -> dict[int, bytes]:
    session.invoke()
    return {position: session.read(position) for position in range(outputs)}

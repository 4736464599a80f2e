"""What a Linux board or a PC is, as found by asking it."""

import json
import re
from dataclasses import dataclass

from npuscope.errors import InputError, ToolError
from npuscope.measure.chips import known_chips
from npuscope.measure.device_file import Detected, Device
from npuscope.measure.locks import Watcher
from npuscope.measure.readings.board import image_of, release_of, resolve_target, target_id
from npuscope.measure.readings.report import BoardFacts
from npuscope.measure.transports import connect
from npuscope.measure.transports.protocol import Survey, Transport
from npuscope.options import DEVICE, IMAGE, worded
from npuscope.probe.delegates import installed
from npuscope.targets.schema import Target


@dataclass(frozen=True)
class Surveyed:
    device: Device
    transport: Transport
    survey: Survey
    facts: BoardFacts
    chip: Target | None

    @property
    def target(self) -> str | None:
        return self.chip.id if self.chip else target_id(self.facts)

    @property
    def cores(self) -> int | None:
        return self.facts.cores

    def detected(self) -> Detected:
        usable = installed(self.survey.board)
        return Detected(
            target=self.target,
            board=self.facts.model,
            image=image_of(self.facts),
            release=release_of(self.facts),
            cores=self.cores,
            backends=list(usable),
            delegates=[*dict.fromkeys(usable.values()), "none"],
        )

    def require_image(self, wanted: str | None) -> None:
        image, release = image_of(self.facts), release_of(self.facts)
        if wanted and not image_matches(wanted, image, release):
            runs = f"{image} ({release})" if release else image or "an unknown image"
            raise self.fault(
                f"{self.device.name} runs {runs}, not {wanted}. Use another board, or leave out {IMAGE}."
            )

    def fault(self, message: str) -> ToolError:
        """The board lacks something. What it said of itself is the failed run's log."""
        return ToolError(message, raw_log=f"{json.dumps(self.survey.board._asdict())}\n{message}\n")


def survey_device(device: Device, watcher: Watcher, target: str | None = None) -> Surveyed:
    """`target` is the chip that the user states, for a board whose device tree we do not know."""
    stated = device.chip(target)
    transport = connect(device, watcher)
    survey = transport.survey(known_chips(stated))
    facts = BoardFacts.model_validate(survey.board._asdict())
    if stated and (stated.kind == "mcu" or not facts.compatible):
        raise InputError(
            f"{device.name} is not an {stated.name}. Give that board's {DEVICE}, or "
            + worded("use 'npuscope estimate'.", "simulate it.")
        )
    return Surveyed(device, transport, survey, facts, resolve_target(facts, stated))


def expected_target(device: Device, stated: str | None) -> str | None:
    """The chip, as far as it is known before the device answers."""
    if chip := device.chip(stated):
        return chip.id
    return device.entry.detected.target if device.entry.detected else None


def image_matches(wanted: str, image: str | None, release: str | None) -> bool:
    """`2026 Q1`, `2026q1`, `LF6.18.2_1.0.0` and `LF6.18.2` all name one image."""

    def key(name: str) -> str:
        return re.sub(r"[\s_-]", "", name).casefold().removeprefix("lf")

    names = (image, release, release and release.partition("_")[0])
    return key(wanted) in {key(name) for name in names if name}

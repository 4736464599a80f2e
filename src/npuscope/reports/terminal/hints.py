"""The next step, as a command that can be pasted."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from rich.console import Group, RenderableType
from rich.segment import Segment, Segments

from npuscope.reports.terminal.parts import text
from npuscope.reports.text import command_line, printable

_MODEL_FLAGS = ("--input-shape", "--signature", "--reserve", "--no-vendor-tools")
_CHIP_FLAGS = ("--engine", "--threads", "--clock", "--sram", "--weights", "--arena", "--compiler-flags")
_CARRIED = {
    "fit": (*_MODEL_FLAGS, "--budget"),
    "estimate": (*_MODEL_FLAGS, *_CHIP_FLAGS),
    "advise": (*_MODEL_FLAGS, *_CHIP_FLAGS, "--budget"),
}


@dataclass
class Asked:
    """The command line that a view answers. The empty one gets every detail, and no hints."""

    words: Sequence[str] = ()
    model: str | None = None
    flags: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """The words of each option that was given, under its flag."""
    everything: bool = True

    def is_compiled(self) -> bool:
        """Whether the model is already compiled for an NPU, so that it cannot be estimated."""
        return False

    def open_shapes(self) -> list[str]:
        """An example for each input whose size is open, and stands at 1."""
        return []

    def member(self, position: int) -> "Asked | None":
        """The same question about one model of the workload."""
        return None

    def again(self, *more: str) -> str:
        at = self.words.index("--") if "--" in self.words else len(self.words)
        return command_line(*self.words[:at], *more, *self.words[at:])

    def next(self, verb: str, *words: str) -> str:
        """Another command on the model, with those of the user's options that it takes."""
        kept = [word for flag in _CARRIED[verb] if flag not in words for word in self.flags.get(flag, ())]
        return command_line(verb, self.model or "MODEL", *words, *kept)


def hint(purpose: str, line: str) -> RenderableType:
    """Only the terminal may wrap the command, or it could not be pasted."""
    return Group(text(purpose, "dim"), Segments([Segment(f"  {printable(line)}"), Segment.line()]))


class Question(Group):
    """It stands in place of an answer, and so of that answer's caveats."""


def size_question(asked: Asked) -> Question | None:
    """Figures would be for an input of one pixel."""
    if asked.everything or not (shapes := asked.open_shapes()):
        return None
    line = asked.again(*(word for shape in shapes for word in ("--input-shape", shape)))
    return Question(
        text("This model leaves its input size open, and its time and memory depend on it.", "bold"),
        hint("Give the size that you will use, as in:", line),
    )

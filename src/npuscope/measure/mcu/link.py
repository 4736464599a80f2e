"""What the serial and the HTTP form of the firmware can both do."""

from typing import Protocol

from npuscope.errors import InputError
from npuscope.graph.model import Tensor
from npuscope.options import worded
from npuscope.units import format_bytes

REPLY_TIMEOUT_S = 60
BLOCK_BYTES = 16_384
"""The firmware stores an upload in blocks of this size."""
BOUNDARY_CHARS = 15
FORM_BYTES = 125 + 2 * BOUNDARY_CHARS
"""What an HTTP form adds to a model. The firmware holds the two together against its RAM buffer."""
FORM_END_BYTES = 8 + BOUNDARY_CHARS


class Link(Protocol):
    """Each method returns what the firmware printed, which may hold an error although it looks like a reply."""

    transcript: list[str]

    def greet(self) -> None:
        """Prove that the firmware is there, without changing it."""

    def upload(self, model: bytes, *, allow_flash_write: bool) -> str:
        """Replace the firmware's model, which it then runs once."""

    def run(self, count: int, inputs: dict[Tensor, bytes], timeout_s: float) -> str: ...

    def profile(self) -> str:
        """The layers of the last run."""


def flash_refusal(size_bytes: int, *, next_step: str = "") -> InputError:
    return InputError(
        f"A model of {format_bytes(size_bytes)} may not fit the firmware's RAM buffer, and would then "
        f"overwrite the board's flash. {next_step}"
        + worded(
            "Give --allow-flash-write if that flash holds nothing you need.",
            "Only the command line, on the board's own host, can allow that.",
        )
    )

"""What the serial and the HTTP form of the firmware can both do."""

from typing import Protocol

from npuscope.errors import InputError
from npuscope.units import format_bytes

REPLY_TIMEOUT_S = 60


class Link(Protocol):
    """Each method returns what the firmware printed, which may hold an error although it looks like a reply."""

    transcript: list[str]

    def greet(self) -> None:
        """Prove that the firmware is there, without changing it."""

    def upload(self, model: bytes, *, allow_flash_write: bool) -> str:
        """Replace the firmware's model, which it then runs once."""

    def run(self, count: int, inputs: dict[str, bytes], timeout_s: float) -> str: ...

    def profile(self) -> str:
        """The layers of the last run."""


def flash_refusal(size_bytes: int, *, next_step: str = "") -> InputError:
    return InputError(
        f"A model of {format_bytes(size_bytes)} is too large for the firmware's RAM buffer, so it would overwrite "
        f"the board's flash. {next_step}Give --allow-flash-write if that flash holds nothing you need."
    )

"""The probe's errors. The host repeats their messages to the user."""

from __future__ import annotations


class ProbeError(Exception):
    """The board or its runtime failed. With `bad_input`, the user's file or option is at fault."""

    def __init__(self, message: str, *, bad_input: bool = False) -> None:
        super().__init__(message)
        self.bad_input = bad_input


class RuntimeRefusedError(ProbeError):
    """This runtime cannot run the model, but a Python interpreter may."""

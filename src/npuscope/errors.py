"""The errors that reach users. Each message is one or two lines: the cause, then the next step."""


class NpuscopeError(Exception):
    """Anything that npuscope refuses or fails to do."""

    exit_code = 2

    def __init__(self, message: str) -> None:
        # A name from the user's file may hold line breaks of its own.
        cause, line_break, next_step = message.rpartition("\n")
        super().__init__(cause.replace("\n", " ") + line_break + next_step)


class InputError(NpuscopeError):
    """The user's file, option or name is at fault."""


class NotFoundError(InputError):
    """A run, model or device that the user named does not exist."""


class OpenSizeError(InputError):
    """The file is sound, but cannot be read until its input has a size."""


class ToolError(NpuscopeError):
    """A board, an outside tool or the database failed. `raw_log` holds what it printed."""

    exit_code = 3

    def __init__(self, message: str, *, raw_log: str | None = None) -> None:
        super().__init__(message)
        self.raw_log = raw_log


class CancelledError(ToolError):
    """The user stopped the work."""


class Interrupted(KeyboardInterrupt):
    """Ctrl-C, with what the board or tool had printed. Like any Ctrl-C, it passes `except Exception`."""

    def __init__(self, message: str = "Cancelled.", *, raw_log: str | None = None) -> None:
        super().__init__(message)
        self.raw_log = raw_log


def with_hint(message: str, hint: str) -> str:
    """`message` with one more sentence, on its second line."""
    separator = " " if "\n" in message else "\n"
    return f"{message}{separator}{hint}"

"""How much an imported file may hold."""

from npuscope.errors import InputError

FILE_LIMIT_BYTES = 256 << 20
DEPTH_LIMIT = 64
NODE_LIMIT = 100_000
# A parsed JSON value takes up to 25 times the room of its text, so the size of the file is no bound.
VALUE_LIMIT = 8_000_000


def check_node_count(count: int) -> None:
    if count > NODE_LIMIT:
        raise InputError(
            f"The file has more than {NODE_LIMIT:,} layers in one inference, which is the limit. "
            "Capture fewer runs."
        )

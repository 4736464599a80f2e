"""What an application would have to change to use one model in place of another."""

from collections.abc import Iterator, Sequence
from itertools import zip_longest

from npuscope.graph.model import format_shape
from npuscope.profile import Port, Profile


def interface_changes(a: Profile, b: Profile) -> list[str] | None:
    """A sentence for each change from `a` to `b`. `None` if a run does not record its model's interface."""
    before, after = a.interface, b.interface
    if before is None or after is None:
        return None
    changes = [
        *_changes("Input", before.inputs, after.inputs),
        *_changes("Output", before.outputs, after.outputs),
    ]
    # Whoever has no signature to call goes by position, which a new one does not disturb.
    if before.signature not in (None, after.signature):
        now = "gone" if after.signature is None else f"now {after.signature!r}"
        changes.append(f"The signature {before.signature!r} is {now}.")
    return changes


def _changes(side: str, before: Sequence[Port], after: Sequence[Port]) -> Iterator[str]:
    """By position, as TFLite Micro and most applications find them."""
    for position, (old, new) in enumerate(zip_longest(before, after)):
        if old is None or new is None:
            port = old or new
            state = "new" if new else "gone"
            yield f"{side} {position} ({port.name}, {port.dtype} {format_shape(port.shape)}) is {state}."
        elif old != new:
            pairs = zip(_facts(old).items(), _facts(new).values(), strict=True)
            moved = [f"its {what} from {was} to {now}" for (what, was), now in pairs if was != now]
            yield f"{side} {position} ({old.name}) changed {', '.join(moved) or 'its quantisation'}."


def _facts(port: Port) -> dict[str, str]:
    # Nine digits tell any two float32 values apart.
    return {
        "name": repr(port.name),
        "shape": format_shape(port.shape),
        "type": port.dtype,
        "scale": "/".join(f"{scale:.9g}" for scale in port.scales[:3]) or "none",
        "zero point": "/".join(map(str, port.zero_points[:3])) or "none",
    }

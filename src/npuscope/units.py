"""Quantities as people type and read them: times, sizes, clocks and shares."""

import math
import re
from collections.abc import Callable, Sequence
from decimal import Decimal

from npuscope.errors import InputError

UNKNOWN = "unknown"

_QUANTITY = re.compile(r"\s*(\d+\.?\d*(?:e[+-]?\d+)?|\.\d+)\s*(\S*)\s*", re.IGNORECASE)
_MS = {"": 1, "ms": 1, "s": 1e3, "us": 1e-3, "\u00b5s": 1e-3, "\u03bcs": 1e-3, "ns": 1e-6}
_HZ = {"hz": 1, "khz": 1e3, "mhz": 1e6, "ghz": 1e9}
_RATES = {"fps": 1, "hz": 1, "khz": 1e3}
_REPEATS = _RATES | {"/s": 1, "/min": 1 / 60, "/h": 1 / 3600, "/day": 1 / 86_400}
_MW = {"mw": 1, "w": 1e3, "uw": 1e-3, "\u00b5w": 1e-3, "\u03bcw": 1e-3}
_MWH = {"mwh": 1, "wh": 1e3, "j": 1 / 3.6, "kj": 1e3 / 3.6}
# Chip data sheets write KB and MB for powers of two.
_BYTES = {"": 1, "b": 1} | {
    prefix + suffix: 1024**power for power, prefix in enumerate("kmg", 1) for suffix in ("", "b", "ib")
}


def parse_ms(value: str | float, what: str = "budget") -> float:
    """A positive time in milliseconds. A bare number is already in milliseconds."""
    return _parse(value, _MS, what, "10ms, 500us or 1.5s", zero=False)


def parse_budget(value: str | float, what: str = "budget") -> float:
    """A time in milliseconds, or a rate such as 30fps, which allows each inference one period."""
    example = "10ms, 1.5s or 30fps"
    if isinstance(value, str) and value.strip().lower().endswith(("fps", "hz")):
        value = 1e3 / _parse(value, _RATES, what, example, zero=False)
    return _parse(value, _MS, what, example, zero=False)


def parse_bytes(value: str | int, what: str = "size") -> int:
    return round(_parse(value, _BYTES, what, "64KiB, 2MiB or 4096", zero=True))


def parse_hz(value: str | float, what: str = "clock") -> float:
    """A clock rate. Text needs its unit, since a bare 150 could be off by a factor of a million."""
    hz = _parse(value, _HZ, what, "150MHz or 1GHz", zero=False)
    if not 1e3 <= hz <= 1e11:
        raise InputError(f"The {what} {value!r} is not between 1kHz and 100GHz. Write it like 150MHz.")
    return hz


def parse_share(value: str | float, what: str = "share") -> float:
    """A fraction. Text needs its percent sign; a number is already a fraction."""
    return _parse(value, {"%": 0.01}, what, "5%", zero=True)


def parse_rate(value: str) -> float:
    """How many times a second."""
    return _parse(value, _REPEATS, "rate", "10Hz, 30fps or 6/min", zero=False)


def parse_mw(value: str) -> float:
    return _parse(value, _MW, "power", "30mW, 50uW or 1.2W: the current times the voltage", zero=True)


def parse_mwh(value: str) -> float:
    return _parse(value, _MWH, "battery", "660mWh or 2Wh: the mAh times the voltage", zero=False)


def with_unit(parse: Callable[[str], float], example: str) -> Callable[[object], float]:
    """Reads a quantity in a file, where a bare number is ambiguous. It raises `ValueError`, as validators do."""

    def read(value: object) -> float:
        text = str(value).strip()
        if not (isinstance(value, str) and text[-1:].isalpha()) and text != "0":
            raise ValueError(f'{text[:40] or "It"} has no unit. Write it like "{example}"')
        try:
            return parse(text)
        except InputError as error:
            raise ValueError(str(error).removesuffix(".")) from None

    return read


def _parse(
    value: str | float, scales: dict[str, float] | dict[str, int], what: str, example: str, *, zero: bool
) -> float:
    number = math.nan
    if not isinstance(value, str):
        number = float(value)
    elif (match := _QUANTITY.fullmatch(value)) and match[2].lower() in scales:
        number = float(match[1]) * scales[match[2].lower()]
    if not 0 <= number < 1e18 or (number == 0 and not zero):
        raise InputError(f"Cannot use {value!r} as the {what}. Write it like {example}.")
    return number


def format_ms(ms: float | None) -> str:
    """A measured time, to the microsecond if it is short. One too small for that never prints as zero."""
    if ms is None:
        return UNKNOWN
    if 0 < abs(ms) < 0.0005:
        return f"{ms:.1g} ms" if abs(ms) >= 0.0001 else "<0.0001 ms"
    return f"{ms:.{_decimals(ms)}f} ms"


def format_estimate(ms: float | None, limit_ms: float | None = None) -> str:
    if ms is None or 0 < abs(ms) < 0.0001:
        return format_ms(ms)
    return f"{format_figure(ms, limit_ms)} ms"


def format_time(ms: float | None, basis: str, limit_ms: float | None = None) -> str:
    """With the digits that a latency of that basis has."""
    if basis != "measured":
        return format_estimate(ms, limit_ms)
    if ms and limit_ms and ms > limit_ms:
        ms = max(ms, limit_ms + 10.0 ** -_decimals(ms))
    return format_ms(ms)


def _decimals(ms: float) -> int:
    return 3 if abs(ms) < 100 else 1 if abs(ms) < 10_000 else 0


def format_budget(ms: float) -> str:
    return f"{format_given(ms)} ms"


def format_given(value: float) -> str:
    """A number that the user chose, with no zeros added."""
    return f"{float(f'{value:.5g}'):,.12g}"


def format_bytes(size: float | None) -> str:
    if size is None:
        return UNKNOWN
    for unit, scale in (("GiB", 1 << 30), ("MiB", 1 << 20), ("KiB", 1 << 10)):
        if abs(size) >= scale:
            return f"{size / scale:.1f}".removesuffix(".0") + f" {unit}"
    return f"{size:.0f} B"


def format_against(size: int, limit: int) -> tuple[str, str]:
    """A size and its limit. Both are exact where rounding could hide that the size is over."""
    if limit < size and format_bytes(size) in (format_bytes(limit), format_bytes(limit * 1.0001)):
        return f"{size:,} B", f"{limit:,} B"
    return format_bytes(size), format_bytes(limit)


def format_figure(value: float | None, limit: float | None = None) -> str:
    """An estimate has two digits. It gets more only where two would put it on the wrong side of `limit`."""
    if value is None:
        return UNKNOWN
    if limit is not None and value > limit:
        value = max(value, limit * 1.0002)  # clear of the limit as `format_given` rounds it
    for digits in range(2, 7):
        rounded = Decimal(f"{value:.{digits - 1}e}")
        if limit is None or (float(rounded) > float(f"{limit:.5g}")) == (value > limit):
            break
    return f"{rounded:,f}" if value else "0"


def format_count(count: float | None) -> str:
    """A count such as MACs or cycles, in at most six characters."""
    if count is None:
        return UNKNOWN
    for unit, scale in (("T", 1e12), ("G", 1e9), ("M", 1e6), ("k", 1e3)):
        if abs(count) >= scale:
            return f"{count / scale:.1f}{unit}"
    return f"{count:.0f}"


def count_text(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def list_text(items: Sequence[object], most: int = 8) -> str:
    rest = f" and {len(items) - most:,} more" if len(items) > most else ""
    return ", ".join(map(str, items[:most])) + rest

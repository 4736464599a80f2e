"""The table of operators that `benchmark_model --enable_op_profiling=true` prints."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from npuscope.errors import InputError
from npuscope.importers.capture import REAL, WHOLE
from npuscope.importers.limits import check_node_count
from npuscope.importers.xnnpack import Event, tflite_name

HEADING = "Operator-wise Profiling Info for Regular Benchmark Runs"
_CUT_OFF = "The table of operators is truncated. Save all that benchmark_model prints, with `> run.log 2>&1`."
# The shares are the one fixed point of a row: types and names hold spaces and commas, and a copy from a
# terminal has lost its tabs.
_SHARE = r"(?:[\d.e+-]{1,16}|-?nan|inf)%[ \t,]{1,40}"
_FROM_SHARES = re.compile(
    rf"[ \t,]{_SHARE}{_SHARE}-?{REAL}[ \t,]{{1,40}}({WHOLE})(?:[ \t,]{{1,40}}|(?=[\[D]))"
)
_ROW_END = re.compile(r"[\])a-zA-Z][:/]\d+$")
_LOST_SPACE = re.compile(r"(?:\.\d{3}|%)\n[^%]|[A-Za-z)]\n\d+\.")
_BANNER = re.compile(r"={5} Top by ")
# A terminal may have broken the header anywhere.
_HEADER = re.compile(r"n\s*o\s*d\s*e\s*t\s*y\s*p\s*e[^=]{1,400}?[Nn]\s*a\s*m\s*e(?:\s*\])?")
_MOST_PIECES = 500
_NUMBERED = re.compile(rf"\[(.*)\]:({WHOLE})")


@dataclass(frozen=True)
class Row:
    type: str
    name: str
    """The node's output tensors, or a kernel's name inside its delegate."""
    index: int | None
    """The node's number in the interpreter. None for a kernel inside a delegate."""
    ms: float
    """For all its calls in one inference."""
    calls: int

    @property
    def is_delegate(self) -> bool:
        return self.index is not None and "delegate" in self.type.lower()

    @property
    def op(self) -> str:
        """The TFLite name, where one applies."""
        return tflite_name(Event("kernel", self.type, 0, 0, 0)) if self.index is None else self.type


def read_rows(text: str) -> list[Row] | None:
    """The main graph's nodes in run order, or None if the log ends first. Later tables only repeat them."""
    start = text.find("= Run Order =", max(text.find(HEADING), 0))
    banner = _BANNER.search(text, max(start, 0))
    if HEADING not in text or start < 0 or banner is None:
        return None
    end = start + len(text[start : banner.start()].rstrip("= \t\n"))
    check_node_count(text.count("\n", start, end) // 2)
    header = _HEADER.search(text, start, end)
    if header is None:
        raise InputError(_CUT_OFF)
    lines = [line for line in text[header.end() : end].split("\n") if line.strip()]
    times = 3 if "start" in header[0].replace("\n", "") else 2
    rows = [_row(line, times) for line in _unwrapped(lines)]
    stated = re.compile(rf"Number of nodes executed: ({WHOLE})\n").search(text, end)
    if not rows or (stated and int(stated[1]) != len(rows)):
        raise InputError(_CUT_OFF)
    return rows


def _unwrapped(lines: list[str]) -> Iterator[str]:
    """A terminal breaks long rows, and other programs' lines can land between rows."""
    pieces: list[str] = []
    for line in lines:
        if pieces or line[0] in " \t" or "%" in line:
            # A copy of the screen loses the spaces at which a line broke. Figures have three decimals.
            is_apart = pieces and _LOST_SPACE.search(f"{pieces[-1][-4:]}\n{line[:8]}")
            pieces.append(f" {line}" if is_apart and not _FROM_SHARES.search("".join(pieces)) else line)
            row = "".join(pieces)
            if len(pieces) > _MOST_PIECES or (
                _ROW_END.search(row.rstrip()[-24:]) and _FROM_SHARES.search(row)
            ):
                yield row
                pieces = []
    if pieces:
        yield "".join(pieces)


def _row(line: str, times: int) -> Row:
    shares = _FROM_SHARES.search(line)
    kind, *figures = line[: shares.start() if shares else 0].replace(",\t", ", ").rsplit(None, times) or [""]
    figures = [figure.rstrip(",") for figure in figures]
    if not shares or len(figures) < times or not all(re.fullmatch(f"-?{REAL}", figure) for figure in figures):
        raise InputError(f"Cannot read this row of the table of operators: {line.strip()[:80]!r}\n{_CUT_OFF}")
    # The CSV form has a tab wherever the name had a comma.
    name = line[shares.end() :].strip().replace("\t", ",")
    numbered = _NUMBERED.fullmatch(name)
    return Row(
        type=kind.strip().removesuffix(","),
        name=numbered[1] if numbered else name,
        index=int(numbered[2]) if numbered else None,
        ms=max(float(figures[-1]), 0) * max(int(shares[1]), 1),
        calls=int(shares[1]),
    )

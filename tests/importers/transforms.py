"""What happens to a log between the board and the file, and what must hold for it afterwards."""

import textwrap
from itertools import count
from typing import NamedTuple

from npuscope.analysis.judge import judge
from npuscope.errors import InputError
from npuscope.importers.detect import read_log

# Each takes the number of the line.
PREFIXES = {
    "tera term": "[2031-04-05 06:07:08.{0:03}] ",
    "two spaces": "[2031-04-05  06:07:08.{0:03}] ",
    "minicom": "[Sat Apr 05 06:07:08.{0:03} 2031] ",
    "kernel": "[{0:5}.345678] ",
    "grabserial": "[0.{0:06} 0.000045] ",
    "arduino": "06:07:08.{0:03} -> ",
    "ts": "Apr 05 06:07:08 ",
    "epoch": "1933135628.{0:06} ",
    "days": "[0 00:01:02.{0:03}] ",
    "rtt": "00> ",
    "mail": "> > ",
    "zephyr": "[00:00:01.{0:03},000] <inf> main: ",
    "journal": "Apr 05 06:07:08 evk sh[412]: ",
    "journal iso": "2031-04-05T06:07:08+0200 evk bench.sh[412]: ",
    "journal monotonic": "[{0:5}.345678] evk sh[412]: ",
    "compose": "bench-1  | ",
    "compose named": "board | ",
    "compose stamped": "bench_1  | 2031-04-05T06:07:08.{0:09}Z ",
    "kubectl": "[pod/bench-7d9f8-x2k4q/main] ",
    "container runtime": "2031-04-05T06:07:08.{0:09}Z stdout F ",
    "github": "2031-04-05T06:07:08.{0:07}Z ",
    "github download": "test\tRun on the board\t2031-04-05T06:07:08.{0:07}Z ",
    "gitlab": "2031-04-05T06:07:08.{0:06}Z 01O ",
    "jenkins": "[2031-04-05T06:07:08.{0:03}Z] ",
    "buildkit": "#12 {0}.345 ",
    "logcat": "04-05 06:07:08.{0:03}  4120  4120 I tflite  : ",
    "esp-idf": "I ({0}) app: ",
    "numbered": "{0:6}\t",
    "host": "evk-3: ",
    "coloured": "\x1b[36mbench-1  | \x1b[0m",
}
NOISE = ("link up", "[  812.004211] fec 30be0000.ethernet eth0: Link is Down", "uart:~$ ", "score: 12")


def lines_of(text):
    return text.replace("\r\n", "\n").replace("\r", "\n").removesuffix("\n").split("\n")


def prefixed(text, prefix):
    numbers = count(1)
    return "".join(f"{prefix.format(next(numbers) % 1000)}{line}\n" for line in lines_of(text))


def wrapped(text, width, *, trimmed=False):
    """As a terminal shows it. A copy of the screen may lose the spaces at the ends."""
    lines = [line.expandtabs() for line in lines_of(text)]
    rows = [line[start : start + width] for line in lines for start in range(0, len(line) or 1, width)]
    return "".join(f"{row.rstrip() if trimmed else row}\r\n" for row in rows)


def folded(text, width):
    """At a count of characters, with the tabs kept."""
    lines = lines_of(text)
    return "".join(f"{line[at : at + width]}\n" for line in lines for at in range(0, len(line) or 1, width))


def word_wrapped(text, width):
    return "".join(textwrap.fill(line, width, break_on_hyphens=False) + "\n" for line in lines_of(text))


def interrupted(text, line_number, noise):
    lines = lines_of(text)
    lines.insert(line_number % (len(lines) + 1), noise)
    return "\n".join(lines) + "\n"


class Answer(NamedTuple):
    ms: float | None
    cycles: int | None
    arena_bytes: int | None
    engine: str | None
    layers: list
    passes: bool
    """Whether it would pass a budget that is long enough."""


def answer(text, **options):
    """None for an error, which must be short."""
    try:
        profile = read_log(text, **options)
    except InputError as error:
        assert str(error).count("\n") <= 1
        return None
    latency = profile.latency
    return Answer(
        latency.ms,
        latency.cycles,
        profile.memory.arena_bytes,
        profile.engine,
        [(node.op, node.ms, node.cycles) for node in profile.nodes],
        judge(profile, 1e12).verdict == "pass",
    )


def is_safe(found, *originals, tolerance=1e-6):
    """Whether it is an error, passes no budget, or has the time of one of the originals and no other's memory."""
    if found is None or not found.passes:
        return True
    return any(
        original
        and original.ms
        and abs(found.ms - original.ms) <= original.ms * tolerance
        and found.arena_bytes in (None, original.arena_bytes)
        and found.engine in (None, original.engine)
        for original in originals
    )

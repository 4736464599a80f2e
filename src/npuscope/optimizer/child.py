"""Calls a function in a child process, so that a crash of LiteRT or of the quantiser is only an error."""

import json
import pickle
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any, ParamSpec, TypeVar

from npuscope.errors import NpuscopeError, ToolError
from npuscope.process import run_child
from npuscope.process.cleanup import scratch_folder
from npuscope.progress import Counted, Progress

P = ParamSpec("P")
R = TypeVar("R")

_TIME_LIMIT_S = 6 * 3600
_MEMORY_LIMIT_BYTES = 16 << 30
_TELLING_S = 0.2
_PROGRESS = "progress "
_ANSWER = "answer.pickle"


def in_child(what: str, progress: Progress, function: Callable[P, R], *args: P.args, **kwargs: P.kwargs) -> R:
    """`what` is the work, to follow "Cannot"."""

    def relay(line: str) -> None:
        if line.startswith(_PROGRESS):
            progress(Counted(*json.loads(line.removeprefix(_PROGRESS))))

    with scratch_folder("optimize") as folder:
        finished = run_child(
            [sys.executable, "-P", "-m", __name__],
            cwd=folder,
            stdin=pickle.dumps((function, args, kwargs)),
            timeout_s=_TIME_LIMIT_S,
            memory_bytes=_MEMORY_LIMIT_BYTES,
            on_line=relay,
        )
        if not finished.ok:
            raise ToolError(f"Cannot {what}: the process {finished.outcome}.", raw_log=finished.log)
        answer, error = pickle.loads((folder / _ANSWER).read_bytes())
    if isinstance(error, NpuscopeError):
        raise error
    if error:
        raise ToolError(f"Cannot {what}: {error}", raw_log=finished.log)
    result: R = answer
    return result


def counting(step: str, items: Sequence[int]) -> Iterator[int]:
    """In the child, tells the parent how far it is."""
    told = 0.0
    for done, item in enumerate(items):
        if time.monotonic() - told > _TELLING_S:
            told = time.monotonic()
            print(_PROGRESS + json.dumps([step, done, len(items)]), flush=True)
        yield item


def _serve() -> None:
    function, args, kwargs = pickle.load(sys.stdin.buffer)
    reply: tuple[Any, Any]
    try:
        reply = function(*args, **kwargs), None
    except NpuscopeError as error:
        reply = None, error
    except (ValueError, RuntimeError) as error:  # how LiteRT and the quantiser refuse a model
        reply = None, " ".join(str(error).split())[:300]
    with open(_ANSWER, "wb") as file:
        pickle.dump(reply, file)


if __name__ == "__main__":
    _serve()

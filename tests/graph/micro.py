"""Asks the real TFLite Micro for its arena. It crashes on some models, so it runs in a child process."""

import importlib.util
import re
import sys

from npuscope.process import run_child
from tests.support.needs import missing

_SCRIPT = """
import sys
from tflite_micro.python.tflite_micro import runtime
for path in sys.argv[2:]:
    print("MODEL", file=sys.stderr, flush=True)
    try:
        interpreter = runtime.Interpreter.from_file(path, arena_size=128 << 20)
        if sys.argv[1] == "invoke":
            interpreter.invoke()
        interpreter.print_allocations()
    except RuntimeError:
        pass
"""


def micro_heads(paths, *, invoke=False):
    """The arena head of each file, or None for one that TFLite Micro refuses."""
    if importlib.util.find_spec("tflite_micro") is None:
        missing("tflite-micro is not installed")
    heads = []
    while len(heads) < len(paths):  # after a crash, go on with the next file
        mode = "invoke" if invoke else "load"
        child = run_child(
            [sys.executable, "-c", _SCRIPT, mode, *map(str, paths[len(heads) :])], timeout_s=600
        )
        reports = child.stderr.split("MODEL\n")[1:]
        assert reports, child.log
        for report in reports:
            head = re.search(r"Arena allocation head (\d+)", report)
            heads.append(int(head[1]) if head else None)
    return heads

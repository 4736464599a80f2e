import sys
import threading

import psutil
import pytest

from npuscope.errors import CancelledError, ToolError
from npuscope.process import run_child


def python(code):
    return [sys.executable, "-u", "-c", code]


def test_output_input_and_status_are_passed_through():
    lines = []
    code = "import sys; print(sys.stdin.read()); print('oh', file=sys.stderr); sys.exit(5)"
    finished = run_child(python(code), timeout_s=60, stdin=b"hello", on_line=lines.append)
    assert (lines, finished.stderr.strip(), finished.outcome) == (["hello"], "oh", "exited with status 5")


def test_a_child_that_never_ends_is_stopped_at_its_time_limit():
    finished = run_child(python("import time; time.sleep(600)"), timeout_s=0.2)
    assert (finished.ok, finished.outcome) == (False, "was stopped at its time limit")


def test_a_child_that_grows_is_stopped_at_its_memory_limit():
    code = "import time; kept = b'x' * (80 << 20); time.sleep(600)"
    assert run_child(python(code), timeout_s=60, memory_bytes=50 << 20).exceeded == "memory"


def test_cancelling_ends_the_child_and_its_own_children():
    cancel, family = threading.Event(), []

    def started(line):
        family.extend(psutil.Process(int(pid)) for pid in line.split())
        cancel.set()

    code = (
        "import os, subprocess, sys;"
        "child = subprocess.Popen([sys.executable, '-c', 'import time; time.sleep(600)']);"
        "print(os.getpid(), child.pid); child.wait()"
    )
    with pytest.raises(CancelledError):
        run_child(python(code), timeout_s=60, on_line=started, cancel=cancel)
    _, alive = psutil.wait_procs(family, timeout=5)
    assert len(family) == 2
    assert [each for each in alive if each.status() != psutil.STATUS_ZOMBIE] == []


def test_a_missing_program_is_a_tool_error(tmp_path):
    with pytest.raises(ToolError, match="Cannot start"):
        run_child([str(tmp_path / "absent")], timeout_s=1)

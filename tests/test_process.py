import os
import signal
import subprocess
import sys
import tempfile
import threading
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import pytest

from npuscope.errors import CancelledError, ToolError
from npuscope.process import run_child
from npuscope.process.cleanup import scratch_folder
from tests.support.hub import is_gone
from tests.support.sshd import wait_until

posix_only = pytest.mark.skipif(os.name != "posix", reason="sends POSIX signals")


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


def test_input_that_cannot_be_produced_ends_the_child_with_its_own_error():
    def chunks():
        yield b"first"
        raise ToolError("The database is away.")

    with pytest.raises(ToolError, match="database is away"):
        run_child(python("import sys; sys.stdin.read()"), timeout_s=600, stdin=chunks())


# Like a converter, it has a child of its own, and makes temporary files of its own.
TOOL = """
import subprocess, sys, tempfile
tempfile.mkstemp()
subprocess.run([sys.executable, "-c", "import time; print(flush=True); time.sleep(600)"])
"""
CALLER = """
import sys
from npuscope.process import run_child
from npuscope.process.cleanup import scratch_folder
with scratch_folder("tool") as folder:
    (folder / "model.tflite").write_bytes(b"secret")
    run_child([sys.executable, "-c", *sys.argv[1:]], cwd=folder, timeout_s=600, on_line=lambda _: print(flush=True))
"""


@contextmanager
def calling(*codes):
    """A process whose tool is at work, and all its descendants."""
    command = [sys.executable, "-c", CALLER, *codes]
    with subprocess.Popen(command, stdout=subprocess.PIPE, start_new_session=True) as caller:
        try:
            caller.stdout.readline()
            yield caller, psutil.Process(caller.pid).children(recursive=True)
        finally:
            caller.kill()


def temporary_files():
    return [path.name for path in Path(tempfile.gettempdir()).rglob("*")]


@posix_only
@pytest.mark.parametrize("name", ["SIGTERM", "SIGKILL"])
@pytest.mark.parametrize("send", ["kill", "killpg"])
@pytest.mark.parametrize("codes", [[TOOL], [CALLER, TOOL]], ids=["direct", "through a job's child"])
def test_a_killed_caller_leaves_no_process_and_no_file(name, send, codes):
    with calling(*codes) as (caller, family):
        assert "model.tflite" in temporary_files()
        getattr(os, send)(caller.pid, getattr(signal, name))
        wait_until(lambda: all(map(is_gone, family)))
    assert temporary_files() == []


@posix_only
def test_a_folder_whose_watchdog_died_too_goes_with_the_next_one_and_a_live_one_stays():
    with calling(TOOL) as (caller, family):
        with scratch_folder("other"):
            assert "model.tflite" in temporary_files()
        caller.send_signal(signal.SIGSTOP)
        for process in family:
            with suppress(psutil.NoSuchProcess):
                process.kill()
    assert "model.tflite" in temporary_files()
    with scratch_folder("next"):
        assert "model.tflite" not in temporary_files()


@posix_only
def test_a_killed_estimate_ends_vela_and_leaves_no_copy_of_the_model():
    command = [sys.executable, "-m", "npuscope", "estimate", "sample:mobilenet_v2", "--target", "imx93"]
    with subprocess.Popen(command, stderr=subprocess.PIPE) as estimate:
        try:
            children = psutil.Process(estimate.pid).children
            (vela,) = wait_until(lambda: [each for each in children() if "ethosu.vela" in each.cmdline()])
            wait_until(lambda: vela.cpu_times().user > 0.2)
            vela.suspend()  # so that it cannot end by finishing
            assert "model.tflite" in temporary_files()
        finally:
            estimate.kill()
        estimate.stderr.read()
    assert temporary_files() == []
    wait_until(lambda: is_gone(vela))


@posix_only
@pytest.mark.parametrize("ending", ["assert False", "os.kill(os.getpid(), 9)"])
def test_a_test_that_fails_or_is_killed_as_its_hub_starts_leaves_no_hub(home, ending):
    code = f"""
import os, pathlib, sys
from tests.support.hub import Hub
class Failing(Hub):
    def start(self):
        self.launch()
        print(self.process.pid)
        input()
        {ending}
with Failing(pathlib.Path(sys.argv[1])):
    pass
"""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([*python(code), home], cwd=Path(__file__).parents[1], **pipes) as test:
        hub = psutil.Process(int(test.stdout.readline()))
        test.communicate(b"\n")
    wait_until(lambda: is_gone(hub))

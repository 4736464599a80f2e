"""A run that failed is reported as that, in the log's own words, whatever times it printed."""

import pytest

from npuscope.errors import InputError
from npuscope.importers.detect import read_log
from tests.importers import logs
from tests.importers.transforms import PREFIXES, answer, interrupted, prefixed, wrapped

LOGS = logs.one_of_each()
FAILURES = {
    "Node ADD (number 2) failed to invoke with status 1": "The inference failed at node 2 (ADD)",
    "Node CONV_2D (number 0f) failed to prepare with status 1": "The model was refused at node 0 (CONV_2D)",
    "Node number 6 (NeutronDelegate) failed to invoke.": "The inference failed at node 6 (NeutronDelegate)",
    "Failed to resize buffer. Requested: 9000, available 2000, missing: 7000": "arena is 7,000 bytes too small",
    "Failed to allocate tail memory. Requested: 96, available 16, missing: 80": "arena is 80 bytes too small",
    "Arena size is too small for all buffers. Needed 5000 but only 1000 was available.": "4,000 bytes too small",
    "AllocateTensors() failed": "refused",
    "Didn't find op for builtin opcode 'GELU'": "refused",
    "Incompatible Neutron NPU microcode and driver versions!": "refused",
    "Model provided is schema version 2 not equal to supported version 3.": "refused",
    "Encountered unresolved custom op: ethos-u.": "refused",
    "Internal Neutron NPU driver error 1f in model run!": "inference failed",
    "Invoke failed!": "inference failed",
    "Failed to invoke tflite!": "inference failed",
    "app: graph.cc:178: Assertion `false' failed.": "aborted",
    "Aborted": "aborted",
    "Segmentation fault": "aborted",
    "Illegal instruction": "aborted",
    "***** BUS FAULT *****": "aborted",
    "HardFault_Handler": "aborted",
    "terminate called after throwing an instance of 'std::bad_alloc'": "aborted",
    "Killed": "killed",
    "./run.sh: line 3:   412 Killed                  ./app": "killed",
    "Out of memory: Killed process 412 (benchmark_model)": "killed",
    "bench-1 exited with code 137": "killed",
}


@pytest.mark.parametrize(("line", "meaning"), FAILURES.items())
def test_a_failure_is_named_and_quoted(line, meaning):
    for text in (f"{line}\n", logs.tflm_log() + line, logs.benchmark_log(during=f"{line}\n")):
        with pytest.raises(InputError) as caught:
            read_log(text)
        assert meaning in str(caught.value) and line in str(caught.value)


@pytest.mark.parametrize("name", LOGS)
def test_a_log_with_a_failure_passes_nothing_however_it_was_saved(name):
    for number, line in enumerate(FAILURES):
        text = interrupted(LOGS[name], 1 if number % 2 else -1, line)
        saved = (text, wrapped(text, 20 + number), prefixed(text, list(PREFIXES.values())[number]))
        for found in map(answer, saved):
            assert found is None or not found.passes, (line, text)


@pytest.mark.parametrize(
    ("lines", "words"),
    [
        ("Type UINT8 (3) not supported.\nNode ADD (number 2) failed to invoke", "Type UINT8"),
        ("terminate called after throwing\n  what():  std::runtime_error", "std::runtime_error"),
        (
            "Traceback (most recent call last):\n  File 'a.py'\nRuntimeError: no memory",
            "RuntimeError: no memory",
        ),
    ],
)
def test_the_cause_beside_a_failure_is_quoted(lines, words):
    with pytest.raises(InputError, match=words):
        read_log(lines)


@pytest.mark.parametrize("line", ["^C", "Terminated", "Error: Process completed with exit code 124."])
def test_a_stop_explains_a_log_that_is_not_whole_and_spoils_no_other(line):
    with pytest.raises(InputError, match="The run was stopped") as caught:
        read_log(logs.benchmark_log().partition("INFO: count=2")[0] + line)
    assert line in str(caught.value)
    assert answer(logs.tflm_csv() * 2 + line, clock_hz=1e6).passes


def test_a_sound_run_after_a_failed_one_is_read_and_passes_nothing():
    found = answer(logs.benchmark_log(during="Failed to invoke\n", mean_us=5) + logs.benchmark_log())
    assert (found.ms, found.passes) == (1, False)


def test_what_a_board_says_as_it_starts_is_no_failure_of_the_run():
    assert answer("Failed to apply overlay imx8mp-evk.dtbo\n" + logs.benchmark_log()).passes

import pytest

from npuscope.errors import InputError
from npuscope.importers.detect import read_log
from npuscope.targets.catalog import get_target
from tests.importers.logs import benchmark_log, codes, label_image_log


@pytest.mark.parametrize(
    ("lines", "engine"),
    [
        (["EthosuDelegate: 1 nodes delegated out of 1 nodes with 1 partitions."], "npu"),
        (["Vx delegate: device num set to 0.", "Applied EXTERNAL delegate."], "npu"),
        (["Created TensorFlow Lite XNNPACK delegate for CPU.", "Applied XNNPACK delegate."], "cpu"),
        (["EthosuDelegate: 0 nodes delegated out of 31 nodes with 0 partitions."], "cpu"),
    ],
)
def test_the_time_is_read_with_the_engine_that_the_log_shows(lines, engine):
    profile = read_log(label_image_log(lines))
    assert (profile.type, profile.latency.ms, profile.engine) == ("on_device", 4.25, engine)
    assert profile.model.name == "small.tflite"


def test_nxps_python_version_is_no_mcu_and_shows_no_engine():
    profile = read_log("Warm-up time: 5100.2 ms\nInference time: 3.1 ms\n", target=get_target("imx8mp"))
    assert (profile.type, profile.latency.ms, codes(profile)[0]) == ("on_device", 3.1, "engine_unknown")


def test_of_two_runs_the_last_is_used_with_its_own_engine():
    profile = read_log(label_image_log() + label_image_log([], "90"))
    assert (profile.latency.ms, profile.engine, codes(profile)[0]) == (90, "cpu", "several_runs")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (label_image_log().partition("25 ms")[0], "truncated"),
        (label_image_log().partition("invoked\n")[2], "its beginning"),
        (label_image_log() + label_image_log().replace("small", "large"), "different models"),
        (label_image_log() + benchmark_log(), "two captures"),
    ],
)
def test_a_cut_or_mixed_log_is_refused(text, cause):
    with pytest.raises(InputError, match=cause):
        read_log(text)

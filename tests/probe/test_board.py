import pytest

from npuscope.measure.chips import known_chips
from npuscope.probe.board import DELEGATE_LIBRARIES, conditions, describe
from npuscope.probe.delegates import choose, installed
from npuscope.probe.errors import ProbeError

THERMAL, POLICY = "/sys/class/thermal", "/sys/devices/system/cpu/cpufreq/policy0"


def board(chip=None, kinds=tuple(DELEGATE_LIBRARIES), **files):
    """By default every delegate is installed, as in an image for several chips."""
    snapshot = {f"/usr/lib/{DELEGATE_LIBRARIES[kind]}": "" for kind in kinds} | files
    if chip:
        snapshot["/sys/firmware/devicetree/base/compatible"] = f"maker,board\n{chip}"
    return describe(snapshot, known_chips(), root="", cores=4, library=None)


def chosen(on, backend=None, delegate="auto", compiler=None, options=()):
    return choose(on, backend=backend, delegate=delegate, options=dict(options), compiler=compiler)[:2]


@pytest.mark.parametrize(
    ("chip", "kind", "backends"),
    [
        ("fsl,imx8mp", "vx", ["npu", "gpu", "cpu"]),
        ("fsl,imx8mn", "xnnpack", ["gpu", "cpu"]),
        ("fsl,imx8mm", "xnnpack", ["cpu"]),
        ("fsl,imx93", "ethos-u", ["npu", "cpu"]),
        ("fsl,imx94", "neutron", ["npu", "cpu"]),
        ("fsl,imx95", "neutron", ["npu", "cpu"]),
        ("fsl,imx952", "neutron", ["npu", "cpu"]),
    ],
)
def test_auto_follows_the_device_tree(chip, kind, backends):
    assert chosen(board(chip))[0] == kind
    assert list(installed(board(chip))) == backends


def test_auto_falls_back_to_xnnpack_without_the_library():
    assert chosen(board("fsl,imx95", kinds=["vx"])) == ("xnnpack", "cpu")


def test_an_imx_with_no_chip_file_gets_only_a_gpu_whose_driver_is_loaded():
    assert list(installed(board("fsl,imx8qm", **{"/dev/galcore": ""}))) == ["gpu", "cpu"]
    assert list(installed(board("fsl,imx91"))) == ["cpu"]


def test_another_makers_chip_gets_the_library_that_it_has():
    assert chosen(board("amlogic,a311d", kinds=["vx"])) == ("vx", "npu")


@pytest.mark.parametrize(
    ("asked", "expected"),
    [
        ({"backend": "gpu"}, ("vx", "gpu")),
        ({"backend": "cpu"}, ("xnnpack", "cpu")),
        ({"delegate": "cpu"}, ("none", "cpu")),
        ({"delegate": "none", "backend": "cpu"}, ("none", "cpu")),
        ({"delegate": "xnnpack"}, ("xnnpack", "cpu")),
        ({"delegate": "/opt/libvx_delegate.so", "backend": "gpu"}, ("vx", "gpu")),
        ({"delegate": "/usr/lib/liblitert_neutron_delegate.so", "compiler": "neutron"}, ("neutron", "npu")),
        ({"delegate": "/opt/libmine.so"}, ("external", None)),
    ],
)
def test_flags_pick_among_the_delegates(asked, expected):
    assert chosen(board("fsl,imx8mp"), **asked) == expected


@pytest.mark.parametrize(
    ("chip", "kinds", "asked", "words"),
    [
        ("fsl,imx93", DELEGATE_LIBRARIES, {"backend": "gpu"}, "no GPU backend. Use --backend npu or cpu"),
        ("fsl,imx95", [], {"backend": "npu"}, "libneutron_delegate.so, which its image lacks"),
        ("fsl,imx95", [], {"delegate": "neutron"}, "has no Neutron delegate"),
        (None, [], {"compiler": "neutron"}, "compiled for Neutron, but this device has no"),
        ("fsl,imx95", DELEGATE_LIBRARIES, {"compiler": "vela"}, "no Ethos-U delegate"),
    ],
)
def test_what_the_board_lacks_is_its_own_fault(chip, kinds, asked, words):
    with pytest.raises(ProbeError, match=words) as refusal:
        chosen(board(chip, kinds), **asked)
    assert not refusal.value.bad_input


@pytest.mark.parametrize(
    ("asked", "words"),
    [
        ({"compiler": "neutron", "backend": "cpu"}, "runs only on that NPU"),
        ({"delegate": "xnnpack", "backend": "npu"}, "does not run on the NPU"),
        ({"delegate": "none", "options": {"a": "b"}}, "uses none"),
    ],
)
def test_options_that_contradict_each_other_are_the_users_fault(asked, words):
    with pytest.raises(ProbeError, match=words) as refusal:
        chosen(board("fsl,imx95"), **asked)
    assert refusal.value.bad_input


def test_the_newest_tflite_is_found_and_the_variable_overrides_it():
    snapshot = {f"/usr/lib/libtensorflow-lite.so.{version}": "" for version in ("2.9.1", "2.19.0")}
    assert (
        describe(snapshot, {}, root="", cores=1, library="").library
        == "/usr/lib/libtensorflow-lite.so.2.19.0"
    )
    assert describe(snapshot, {}, root="", cores=1, library="/opt/mine.so").library == "/opt/mine.so"


def test_the_temperature_is_the_cpus_whichever_zone_that_is():
    zones = [("pf09-thermal", "105000"), ("a55-thermal", "48250")]
    snapshot = {
        f"{THERMAL}/thermal_zone{n}/{key}": zones[n][at]
        for n in (0, 1)
        for at, key in enumerate(("type", "temp"))
    }
    assert conditions(snapshot) == {
        "temperature_c": 48.25,
        "governor": None,
        "cpu_mhz": None,
        "throttled": None,
    }


@pytest.mark.parametrize(
    ("changes", "throttled"),
    [
        ({}, False),
        ({f"{POLICY}/scaling_max_freq": "1200000"}, True),
        (
            {f"{THERMAL}/cooling_device0/type": "cpufreq-cpu0", f"{THERMAL}/cooling_device0/cur_state": "1"},
            True,
        ),
        ({f"{THERMAL}/cooling_device0/type": "pwm-fan", f"{THERMAL}/cooling_device0/cur_state": "3"}, False),
    ],
)
def test_a_capped_clock_is_throttling_and_a_fan_is_not(changes, throttled):
    clocks = {f"{POLICY}/{name}_freq": "1800000" for name in ("scaling_cur", "scaling_max", "cpuinfo_max")}
    found = conditions(clocks | {f"{POLICY}/scaling_governor": "ondemand"} | changes)
    assert (found["throttled"], found["governor"], found["cpu_mhz"]) == (throttled, "ondemand", 1800)

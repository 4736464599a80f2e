import pytest

import npuscope
from npuscope.analysis.bottlenecks import bottleneck_findings
from npuscope.targets.catalog import get_target
from tests.support.profiles import measured, node


def found(nodes, target=None, **fields):
    findings = bottleneck_findings(measured([10.0], nodes, **fields), target and get_target(target))
    assert all(finding.gain_ms is None and finding.gain_bytes is None for finding in findings)
    return {finding.code: finding for finding in findings}


def test_the_slowest_layers_are_named_with_their_shares():
    (finding,) = found([node(at, ms=ms) for at, ms in enumerate([1, 5, 0.5, 3, 0.5])]).values()
    assert (finding.code, finding.nodes) == ("slowest_layers", [1, 3, 0])
    assert "take 90%" in finding.message and "CONV_2D (node 1, 50%)" in finding.message


def test_a_delegate_is_judged_by_its_kernels():
    nodes = [node(0, "Delegate", 10), node(1, ms=2, parent=0), node(2, "ADD", 8, parent=0)]
    assert found(nodes)["slowest_layers"].message == "ADD (node 2) takes 80% of the layer time."


def test_kernels_with_only_cycles_do_not_hide_a_timed_delegate():
    nodes = [node(0, "Delegate", 9), node(1, ms=None, cycles=500, parent=0), node(2, "SOFTMAX", 1, "cpu")]
    assert found(nodes)["slowest_layers"].message == "Delegate (node 0) takes 90% of the layer time."


@pytest.mark.parametrize(
    "nodes", [[], [node(0)], [node(0, ms=None), node(1, ms=None)], [node(0, ms=0), node(1, ms=0)]]
)
def test_too_little_timing_gives_no_finding(nodes):
    assert found(nodes, "imx93") == {}


def test_the_share_of_the_cpu_is_reported_when_it_matters():
    finding = found([node(0, ms=6), node(1, "EXP", 1, "cpu"), node(2, "ARG_MAX", 3, "cpu")])["fallback_share"]
    assert finding.nodes == [2, 1]
    assert "40% of the layer time (4.000 ms) is spent on the CPU, in ARG_MAX, EXP" in finding.message
    assert "fallback_share" not in found([node(0, ms=99), node(1, unit="cpu")])
    assert "fallback_share" not in found([node(0, unit="cpu"), node(1, unit="cpu")], engine="cpu")


def test_a_log_with_no_clock_has_its_share_in_cycles():
    nodes = [node(0, ms=None, cycles=3000), node(1, ms=None, unit="cpu", cycles=1000)]
    assert "25% of the layer time (1,000 cycles)" in found(nodes)["fallback_share"].message


def test_no_share_is_given_when_a_part_is_untimed():
    assert "fallback_share" not in found([node(0, ms=None), node(1, unit="cpu")])


def test_ddr_traffic_near_the_chips_peak_is_saturation():
    nodes = [node(0, ddr_read_bytes=4_000_000, ddr_write_bytes=2_000_000), node(1, ddr_read_bytes=1_000_000)]
    finding = found(nodes, "imx93")["ddr_saturation"]
    assert finding.nodes == [0] and "6.0 GB/s, of the chip's 7.5 GB/s" in finding.message
    assert "ddr_saturation" not in found(nodes, "imx95")
    assert "ddr_saturation" not in found(nodes)


def test_an_idle_npu_is_reported_with_the_layers_that_wait_most():
    nodes = [node(0, idle_cycles=100, total_cycles=1000), node(1, idle_cycles=900, total_cycles=1000)]
    finding = found(nodes)["idle_npu"]
    assert (
        finding.nodes == [1, 0] and "idle for 50%" in finding.message and "larger layers" in finding.message
    )
    assert "idle_npu" not in found(nodes[:1])


def test_idle_cycles_of_the_drivers_own_operations_are_not_blamed_on_the_model():
    message = found([node(0, idle_cycles=700, total_cycles=1000, processing="NN")])["idle_npu"].message
    assert "profiling causes much of that" in message and "larger layers" not in message


def test_an_imported_board_log_carries_its_findings(shared):
    profile = npuscope.import_profile(shared / "logs" / "linux" / "imx8mp_ssd_npu_partial.log", save=False)
    assert [finding.code for finding in profile.findings] == ["fallback_share", "slowest_layers"]
    assert "TFLite_Detection_PostProcess" in profile.findings[0].message

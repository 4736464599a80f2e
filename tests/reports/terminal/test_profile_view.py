import pytest
from rich.cells import cell_len

from npuscope.profile import Finding, Latency, Profile
from npuscope.reports.terminal.parts import bar
from npuscope.reports.terminal.profile import profile_view
from tests.support.profiles import delegated, estimate, hostile, network, node, piped
from tests.support.terminal import line_with, rendered


def shown(profile, width=80):
    return rendered(profile_view(profile), width)


def test_header_names_the_run_and_its_total_with_range_and_basis():
    text = shown(estimate([node(0, ms=4.0)]))
    assert line_with(text, "Target") == "Target imx93, NPU (Ethos-U65)"
    assert line_with(text, "Model size") == "Model size 52.7 KiB"
    assert line_with(text, "Arena size") == "Arena size 24 KiB"
    total = "Total time 4.0 ms (3.2 to 5.0), estimated from the vendor's compiler"
    assert line_with(text, "Total time") == total


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"ms": 2.0, "scope": "npu_only"}, "2.0 ms, NPU only, modelled"),
        ({"lower_bound_ms": 3.0}, "unknown, at least 3.0 ms, modelled"),
        ({"lower_bound_ms": 0.0}, "unknown"),
        ({"cycles": 467_002}, "unknown (467,002 cycles), modelled"),
    ],
)
def test_a_partial_total_says_so(fields, expected):
    text = shown(Profile(type="simulated", latency=Latency(basis="modelled", **fields)))
    assert line_with(text, "Total time") == f"Total time {expected}"
    assert line_with(text, "Arena size") == "Arena size unknown"


def test_a_measured_run_says_when_its_arena_is_only_planned():
    profile = delegated()
    profile.memory.arena_bytes = 1024
    for planned, expected in ((False, "1 KiB"), (True, "1 KiB, planned, not measured")):
        profile.memory.arena_planned = planned
        assert line_with(shown(profile), "Arena size") == f"Arena size {expected}"


def test_settings_are_flat_and_rounded():
    settings = {"ratio": 0.991803278689, "clock_hz": 1.5e8, "none": None, "stats": {"ticks": 266, "ratio": 2}}
    text = shown(estimate([node(0)], settings=settings))
    assert (
        line_with(text, "Settings") == "Settings ratio=0.9918, clock_hz=150000000, ticks=266, stats.ratio=2"
    )


def test_a_run_that_fell_back_says_so_first():
    warned = delegated()
    warned.warn("fell_back_to_cpu", "No delegate.")
    all_on_cpu = estimate([node(0, unit="cpu", fallback_reason="float32")], engine="cpu")
    assert shown(warned).startswith("This run fell back to the CPU.")
    assert shown(all_on_cpu).startswith("This run fell back to the CPU.")
    assert "fell back" not in shown(estimate([node(0, unit="cpu")], engine="cpu")) + shown(delegated())


@pytest.mark.parametrize("width", [60, 80, 120, 200])
@pytest.mark.parametrize(
    "profile", [network(12), piped(), hostile()], ids=["estimate", "pipeline", "hostile"]
)
def test_no_line_is_wider_than_the_terminal(profile, width):
    assert max(map(cell_len, rendered(profile_view(profile), width, crop=False).splitlines())) <= width


def test_details_join_the_node_table_when_wide_and_are_named_when_narrow():
    assert "Live memory" in line_with(shown(network(4), 200), "Name")
    narrow = shown(network(4), 90)
    assert "Live memory" not in line_with(narrow, "Name")
    assert (
        line_with(narrow, "Live memory") == "In a wider terminal, or with --json: Live memory, Input, Output."
    )


def test_children_sit_under_their_delegate_and_are_not_counted_twice():
    text = shown(delegated(), 240)
    assert line_with(text, "stem").startswith("1 \u2514 stem CONV_2D NPU 4.000 ms 50.0%")
    assert line_with(text.split("By unit")[1], "NPU").startswith("NPU 1 6.000 ms 75.0%")
    by_op = text.split("By operator type")[1]
    assert line_with(by_op, "DELEGATE").startswith("DELEGATE 1 1.000 ms 12.5%")
    for heading in ("Hardware op", "Processing", "DDR read", "DDR write", "Idle cycles", "Total cycles"):
        assert heading in line_with(text, "Name")


def test_nodes_without_times_share_by_cycles():
    nodes = [node(0, ms=None, cycles=3000), node(1, "ADD", None, cycles=1000)]
    text = shown(Profile(type="mcu", latency=Latency(basis="measured", cycles=4000), nodes=nodes))
    assert line_with(text, "Name") == "Id Order Name Operator Unit Cycles Share"
    assert line_with(text, "layer_0").startswith("0 0 layer_0 CONV_2D NPU 3,000 75.0%")


def test_an_unknown_time_is_never_zero_and_makes_its_totals_lower_bounds():
    profile = estimate([node(0, unit="cpu"), node(1, "FlexAdd", unit="cpu")], engine="cpu")
    profile.nodes[1].ms = None
    text = shown(profile)
    assert line_with(text, "layer_1") == "1 layer_1 FlexAdd CPU unknown unknown"
    assert "at least 1.0 ms" in line_with(text.split("By unit")[1], "CPU")
    assert text.rstrip().endswith("Shares leave out the nodes of unknown cost.")


def test_shares_of_an_npu_only_run_say_so():
    profile = estimate([node(0)])
    assert "Shares" not in shown(profile)
    profile.latency.scope = "npu_only"
    assert "The CPU's part is unknown." in shown(profile)


def test_a_finding_does_not_repeat_the_nodes_that_its_message_names():
    profile = network(12)
    profile.findings = [Finding(code="slow", message="ADD (node 11) is slow.", nodes=[11])]
    assert shown(profile).split()[-1] == "slow."
    profile.findings[0].nodes = [1, 11]
    assert shown(profile).split()[-3:] == ["nodes", "1,", "11"]


def test_memory_fallbacks_and_findings_come_in_that_order():
    text = shown(network(6), 120)
    assert line_with(text, "RAM") == "Arena size 600 KiB of 1 MiB RAM (58.6%)"
    assert "1x112x112x16 196 KiB" in line_with(text, "196 KiB")
    assert line_with(text, "needs the last axis").startswith("5 ARG_MAX 0.20 ms")
    assert text.split()[-5:] == ["saves", "0.20", "ms;", "node", "5"]


def test_a_pipeline_shows_its_stages_sweep_and_accuracy():
    text = shown(piped())
    assert line_with(text, "Skipped") == "Skipped 1 image: broken.jpg"
    assert line_with(text, "decode") == "decode 1 4.000 ms 4.000 ms 4.100 ms 4.200 ms 0.100 ms"
    assert line_with(text, "chosen") == "2 200.0 13.400 ms within budget, chosen"
    assert line_with(text, "top5") == "top5 unknown"


def test_names_stay_text():
    text = shown(hostile(), 2000)
    assert "\x1b" not in text
    assert text.count("[red]") == text.count("=cmd") > 20


def test_every_one_of_1200_nodes_is_listed():
    table = shown(network(1200)).split("Nodes\n")[1].split("\n\n")[0]
    assert [line.split()[0] for line in table.splitlines()[2:-1]] == [str(index) for index in range(1200)]


def test_a_bar_shows_the_smallest_share_and_never_overflows():
    assert [bar(None), bar(0), bar(1e-9), bar(0.5, 4), bar(3, 2)] == ["", "", "\u258f", *["\u2588" * 2] * 2]

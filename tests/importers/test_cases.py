"""What an import says beyond its figures, and the logs that public bug reports were made into."""

import pytest

import npuscope
from npuscope.errors import InputError
from tests.importers import logs
from tests.support.needs import shared_path


def findings(text, **options):
    profile = npuscope.import_profile(text.encode(), save=False, **options)
    return {finding.code: finding.message for finding in profile.findings}


def case(name, **options):
    return npuscope.import_profile(shared_path("cases", name), save=False, **options)


def test_the_operators_that_the_vx_delegate_refused_are_named():
    refusals = [f"Fallback unsupported op {code} to TfLite" for code in (32, 83, 83)]
    found = findings(logs.benchmark_log(logs.VX_ROWS, before=[*refusals, *logs.VX]))
    assert "A custom operator stayed on the CPU" in found["custom_on_cpu"]
    assert "PACK" in found["left_on_cpu"] and "slowest_layers" in found


def test_nodes_left_on_the_cpu_are_counted_where_no_times_say_more():
    assert "1 of 2 nodes" in findings(logs.benchmark_log((), before=logs.NEUTRON))["left_on_cpu"]
    assert "left_on_cpu" not in findings(logs.benchmark_log(logs.VX_ROWS, before=logs.NEUTRON))
    assert not findings(logs.benchmark_log((), before=logs.ETHOS_U))


def test_a_time_far_from_the_estimate_is_pointed_out():
    options = {"model": logs.small_model(), "target": "imxrt1170"}
    estimated_ms = npuscope.estimate(options["model"], "imxrt1170", save=False).latency.ms
    near_hz = 987 / estimated_ms * 1e3
    assert "slower_than_estimate" not in findings(logs.tflm_csv(), clock=near_hz, **options)
    message = findings(logs.tflm_csv(), clock=near_hz / 200, **options)["slower_than_estimate"]
    assert "about 200 times" in message and "CMSIS-NN" in message
    too_fast = npuscope.import_profile(logs.tflm_csv().encode(), clock=near_hz * 100, save=False, **options)
    assert logs.codes(too_fast) == ["coarse_ticks"]


def test_velas_summary_points_to_estimate():
    with pytest.raises(InputError, match=r"(?s)Vela's summary.*npuscope estimate"):
        npuscope.import_profile(b"Network summary for net\nTotal SRAM used 3.06 KiB\n", save=False)


@pytest.mark.parametrize(
    ("name", "options", "ms", "nodes", "engine"),
    [
        ("tflm_tag_with_space.log", {"clock": "1MHz"}, 1002, 3, "cpu"),
        ("tflm_prompt_before_event.log", {}, 112.83096, 31, "cpu"),
        ("tflm_two_space_stamps.log", {}, 112.83096, 31, "cpu"),
        ("tflm_loop_cut_at_end.log", {}, 112.83096, 31, "cpu"),
        ("ticks_extra_column.csv", {"clock": "1MHz"}, 2552.874, 6, "cpu"),
        ("nnapi_reference_only.log", {"target": "imx8mp"}, 150, 0, "cpu"),
        ("vx_flag_typo.log", {"target": "imx8mp"}, 90, 0, "cpu"),
        ("label_image_ethosu.log", {"target": "imx93"}, 4.25, 0, "npu"),
        ("../logs/mcu/tflm_logcsv_cfu_person_detect.log", {"clock": "100MHz"}, 1833.28857, 31, "cpu"),
    ],
)
def test_a_reported_log_gives_its_time(name, options, ms, nodes, engine):
    profile = case(name, **options)
    assert (profile.latency.ms, len(profile.nodes), profile.engine) == (pytest.approx(ms), nodes, engine)


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("tflm_invoke_failed.log", "inference failed at node 2"),
        ("tflm_arena_small.log", "arena is 50,000 bytes too small"),
        ("vx_assert.log", "aborted.*Assertion `false' failed"),
        ("vela_summary.log", "Vela's summary"),
    ],
)
def test_a_reported_failure_is_explained(name, words):
    with pytest.raises(InputError, match=words):
        case(name)


def test_the_reported_slow_runs_get_their_findings():
    assert "custom operator stayed on the CPU" in case("vx_fallback_op32.log").findings[0].message
    assert "66 of 72 nodes" in case("neutron_quarter.log").findings[0].message
    model = shared_path("models", "mobilenet_v1_1.0_224_quant.tflite")
    assert "about 1,000 times" in case("vx_far_slower.log", target="imx8mp", model=model).findings[0].message

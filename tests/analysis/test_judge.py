"""Every row of the table of caveats, through every gate and every view."""

import json
import re
from pathlib import Path
from xml.etree import ElementTree

import pytest

import npuscope
from npuscope.analysis.judge import judge
from npuscope.caveats import CAVEATS
from npuscope.profile import Memory, Notice
from npuscope.reports.html.profile import profile_fragment
from npuscope.reports.junit import check_junit
from npuscope.reports.markdown import profile_markdown
from npuscope.results.saved import parse_profile
from tests.support.profiles import estimate, measured, node, piped

QUANTITIES = {
    "budget": {"time"},
    "regression": {"time"},
    "fps": {"time", "frame_rate"},
    "arena": {"memory"},
    "flash": {"memory"},
    "fallbacks": {"layers"},
    "accuracy.top1": {"accuracy"},
    "verified": {"outputs"},
}
LOOSE = {
    "budget": "1s",
    "max_arena": "1MiB",
    "max_flash": "1MiB",
    "min_fps": 1,
    "min_accuracy": {"top1": 0.1},
}
STRICT = {
    "budget": "1ms",
    "max_arena": "1KiB",
    "max_flash": "1KiB",
    "min_fps": 1e6,
    "min_accuracy": {"top1": 1},
}


def sound(*codes):
    run = measured([5.0] * 20, [node(0, ms=5.0)], pipeline=piped().pipeline)
    run.memory = Memory(arena_bytes=4096, flash_bytes=8192)
    run.accuracy = {"top1": 0.9, "verify_passed": 1.0}
    for code in codes:
        run.warn(code, "The cause.")
    return run


def gates(run, baseline):
    result = npuscope.check(
        run, **LOOSE, baseline=baseline, max_regression="10%", no_new_fallbacks=True, verified=True
    )
    return {gate.name: gate.verdict for gate in result.gates}


@pytest.mark.parametrize("code", CAVEATS)
def test_no_gate_passes_an_untrusted_figure_and_the_others_still_pass(code):
    effect, affects, _ = CAVEATS[code]
    expected = dict.fromkeys(QUANTITIES, "pass")
    if effect != "note":
        verdict = "fail" if effect == "cannot_run" else "inconclusive"
        expected |= {name: verdict for name, own in QUANTITIES.items() if own & set(affects)}
    if sound(code).fell_back:
        expected["fallbacks"] = "fail"
    assert gates(sound(code), sound()) == expected
    untrusted = effect != "note" and "time" in affects
    assert (gates(sound(), sound(code))["regression"] == "inconclusive") == untrusted
    assert (npuscope.diff(sound(), sound(code)).verdict == "unknown") == untrusted


@pytest.mark.parametrize("code", [code for code, row in CAVEATS.items() if row.effect != "note"])
def test_a_chip_never_passes_on_an_untrusted_estimate(code):
    effect, affects, _ = CAVEATS[code]
    run = estimate([node(0)], memory=Memory(fits=True))
    run.warn(code, "The cause.")
    other = "fail" if effect == "cannot_run" else "unknown"
    assert judge(run, None).verdict == (other if "memory" in affects else "pass")
    assert judge(run, 1000).verdict == (other if {"time", "memory"} & set(affects) else "pass")


@pytest.mark.parametrize(("code", "verdict"), [("npu_only", "fail"), ("guessed_size", "inconclusive")])
def test_over_the_limit_a_lower_bound_fails_and_a_doubtful_figure_does_not(code, verdict):
    found = {gate.name: gate.verdict for gate in npuscope.check(sound(code), **STRICT).gates}
    assert found == dict.fromkeys(("budget", "arena", "flash", "fps"), verdict) | {"accuracy.top1": "fail"}


def test_a_model_that_does_not_fit_fails_every_gate_and_a_tight_one_is_close():
    run = sound("ram_exceeded")
    run.memory.fits = False
    assert set(gates(run, sound()).values()) == {"fail"}
    tight = estimate([node(0)], memory=Memory(fits=True))
    tight.warn("flash_tight", "1 KiB is left.")
    assert [judge(tight, ms).verdict for ms in (None, 1000, 0.1)] == ["close", "close", "fail"]


def test_a_baseline_of_another_chip_decides_nothing():
    baseline = sound()
    baseline.target = "imx8mp"
    found = gates(sound(), baseline)
    assert (found["regression"], found["fallbacks"], found["budget"]) == (
        "inconclusive",
        "inconclusive",
        "pass",
    )


@pytest.mark.parametrize(
    ("code", "total", "row"),
    [
        ("noisy", "5.000 ms, measured", " 5.000 ms"),
        ("truncated", "at least 5.000 ms", ">5.000 ms"),
        ("throttled", "5.000 ms, doubtful", "5.000 ms?"),
        ("simulator", "invalid", "invalid"),
        ("unsupported_type", "cannot run", "cannot run"),
    ],
)
def test_the_effect_shows_wherever_the_figure_does(cli, tmp_path, code, total, row):
    run = sound(code)
    (path := tmp_path / "run.json").write_text(run.model_dump_json())
    assert re.search(f"Total time +{total}", cli("import", path).out)
    assert row in cli("history").out
    assert f"**Total time**: {total}" in profile_markdown(run)
    assert f"<dd>{total.removesuffix(', measured')}</dd>" in profile_fragment(run)
    case = ElementTree.fromstring(check_junit(npuscope.check(run, budget="1s"))).find("testsuite/testcase")
    assert (case[0].tag in ("error", "failure")) == (code != "noisy")
    assert npuscope.load_run(run.id).runnable == (code != "unsupported_type")


def released(run, *warnings):
    """The run as release 0.1 saved it."""
    document = json.loads(run.model_dump_json(exclude={"runnable"}))
    document["warnings"] = [{"code": code, "message": message} for code, message in warnings]
    return parse_profile(json.dumps(document), "run.json")


@pytest.mark.parametrize(
    ("code", "message", "effect"),
    [
        ("clock_mismatch", "The firmware's own ms mean 1 MHz.", "doubtful"),
        ("dynamic_shape", "The batch size of 'x' is dynamic, so 1x8 is assumed.", "note"),
        (
            "dynamic_shape",
            "The input 'x' is dynamic (1x?x?x3), and every figure assumes 1x1x1x3.",
            "doubtful",
        ),
        ("unknown_cost", "The total is unknown: TFLite Micro has no kernel for GELU.", "cannot_run"),
        ("unknown_cost", "The total is unknown: WHILE has an unknown trip count.", "lower_bound"),
        (
            "clock_inferred",
            "The log's ms put the tick rate between 0.9917 and 1.003 MHz, so 1 is used.",
            "note",
        ),
        (
            "clock_inferred",
            "The log's ms put the tick rate between 100 and 200 MHz, so 150 is used.",
            "doubtful",
        ),
        ("from_elsewhere", "No table has this.", "doubtful"),
    ],
)
def test_a_stored_run_gets_its_effects_from_the_table(code, message, effect):
    (warning,) = released(sound(), (code, message)).warnings
    assert (warning.effect, warning.message) == (effect, message)


def test_a_stored_frame_rate_with_no_decoder_passes_no_gate():
    run = sound()
    run.settings["decoder"] = "none"
    assert npuscope.check(released(run), min_fps=1).verdict == "inconclusive"


def test_a_saved_file_cannot_soften_an_effect():
    assert Notice(code="simulator", message="", effect="note", affects=[]).effect == "invalid"


def test_the_table_has_each_code_that_the_source_raises_and_no_other():
    root = Path(npuscope.__file__).parent
    files = set(root.rglob("*.py")) - {root / "caveats.py"}
    source = "\n".join(path.read_text(encoding="utf-8") for path in files)
    raised = set(re.findall(r'(?:\.warn\(|Notice\(\s*code=)\s*"(\w+)"', source))
    assert len(raised) > 50
    assert raised <= set(CAVEATS)
    assert [code for code in CAVEATS if f'"{code}"' not in source] == []

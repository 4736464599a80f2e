import threading

import psutil
import pytest

import npuscope
from npuscope.analysis import fit as fitting
from npuscope.api import answers
from npuscope.api.head_start import head_start
from npuscope.compilers import vela, vela_process
from npuscope.errors import CancelledError
from npuscope.targets.catalog import built_in_targets, user_folder
from tests.importers.logs import codes, small_model
from tests.support import models
from tests.support.conversions import converted

MODEL = models.convolutions()


def fit(graph=MODEL, targets=("imx93", "imxrt1170"), **options):
    """The result, the steps that were reported, and the chips whose rows were."""
    steps, shown = [], []
    result = npuscope.fit(
        graph, targets=targets, progress=steps.append, on_row=lambda row: shown.append(row.target), **options
    )
    return result, steps, shown


def velas():
    return [child for child in psutil.Process().children() if "ethosu.vela" in " ".join(child.cmdline())]


def test_a_shortlist_is_judged_smallest_first_and_a_rate_is_a_budget(cli):
    result = cli(
        "fit",
        "sample:kws",
        "-t",
        "imx95",
        "--target",
        "RT700",
        "-t",
        "imxrt700",
        "--budget",
        "40fps",
        "--json",
    ).json
    assert ([row["target"] for row in result["targets"]], result["budget_ms"]) == (["imxrt700", "imx95"], 25)
    assert [row.target for row in npuscope.fit("sample:kws", targets="imx8mp").targets] == ["imx8mp"]
    mistyped = cli("fit", "sample:kws", "-t", "imx59")
    assert (mistyped.code, "Unknown target 'imx59'" in mistyped.err) == (2, True)


def test_the_other_chips_are_shown_while_vela_runs(monkeypatch):
    shown, real = threading.Event(), vela.run_child

    def held_back(*arguments, **limits):
        assert shown.wait(60)
        return real(*arguments, **limits)

    monkeypatch.setattr(vela, "run_child", held_back)
    result = npuscope.fit(MODEL, targets=["imx93", "imx95"], on_row=lambda _: shown.set())
    assert [(row.target, row.latency.basis) for row in result.targets] == [
        ("imx93", "vendor"),
        ("imx95", "modelled"),
    ]


def test_cancelling_as_vela_starts_ends_it():
    def cancel(_step):
        raise CancelledError("Cancelled.")

    with pytest.raises(CancelledError):
        npuscope.fit(MODEL, progress=cancel)
    assert not velas()


def test_a_large_model_is_compiled_only_where_that_can_change_the_verdict(monkeypatch):
    monkeypatch.setattr(fitting, "_LARGE_MODEL_BYTES", 0)
    graph = models.convolutions(96, 32)
    for budget, verdict in ((None, "pass"), ("10s", "pass"), ("1us", "fail")):
        result, steps, _ = fit(graph, ["imx93"], budget=budget)
        assert (result.targets[0].verdict, steps) == (verdict, [])
        assert "compiler_skipped" in codes(result.targets[0])
    cpu_ms = npuscope.estimate(graph, "imx93", engine="cpu", threads=2, save=False).latency.ms
    result, steps, _ = fit(graph, ["imx93"], budget=cpu_ms / 2)
    assert (result.targets[0].latency.basis, steps) == ("vendor", ["Compiling with Vela"])


def test_an_answer_is_kept_until_anything_that_shapes_it_changes(monkeypatch):
    user_folder().mkdir()
    chip = user_folder() / "mine.toml"
    chip.write_text('based_on = "imxrt1170"')
    first, _, shown = fit(targets=["mine"])
    assert shown and fit(targets=["mine"]) == (first, [], [])
    for change in ({"budget": "1us"}, {"reserve": "1MiB"}, {"vendor_tools": False}, {"graph": small_model()}):
        assert fit(targets=["mine"], **change)[2]
    chip.write_text('based_on = "imxrt1170"\n[memory]\nram_bytes = 100')
    assert (first.smallest, fit(targets=["mine"])[0].smallest) == ("mine", None)
    monkeypatch.setattr(answers, "_installed_files", lambda: "another release")
    assert fit(targets=["mine"])[2]


def test_an_answer_given_while_vela_failed_is_not_kept(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(vela_process, "COMMAND", (vela_process.COMMAND[0], "-c", "exit(1)"))
        assert fit(targets=["imx93"])[0].targets[0].engine == "cpu"
    assert fit(targets=["imx93"])[0].targets[0].latency.basis == "vendor"


def test_a_head_start_serves_the_compile_and_is_not_given_in_vain(tmp_path):
    path = tmp_path / "model.tflite"
    path.write_bytes(MODEL.data)
    with head_start(str(path), ["imx95"]):
        assert not velas()
    with head_start(str(path), []):
        (unused,) = velas()
    with head_start(str(path), ["imx93"]):
        (waiting,) = velas()
        assert npuscope.estimate(path, "imx93", save=False).latency.basis == "vendor"
        assert not waiting.is_running()
    with head_start(str(path), []):
        assert not velas() and not unused.is_running()


def test_a_converted_file_runs_on_its_own_chip_alone_and_meets_no_budget():
    file = converted(small_model(), 2, target="imxrt700")
    result = npuscope.fit(file)
    assert {row.target for row in result.targets if row.runnable} == {result.smallest} == {"imxrt700"}
    assert "estimate ORIGINAL --target imxrt700 --converted small_npu.tflite" in result.warnings[0].message
    assert [row.verdict for row in fit(file, ["imxrt700", "imx95"], budget="1s")[0].targets] == [
        "unknown",
        "fail",
    ]
    assert fit(converted(small_model(), 2, target=None), ["imxrt700"])[0].targets[0].verdict == "unknown"


def test_each_real_compiled_file_passes_only_on_the_npu_that_it_is_for(shared):
    npus = {
        "mcxn": "mcxn94x",
        "rt700": "imxrt700",
        "imx95": "imx95",
        "int8_vela": "ethos-u65-256",
        "detect_vela": None,
    }
    for ending, npu in npus.items():
        paths = list(shared.glob(f"models/*_{ending}.tflite"))
        own = {target.id for target in built_in_targets() if target.compiler_target == npu}
        assert paths
        for path in paths[:2]:
            assert {row.target for row in npuscope.fit(path).targets if row.verdict != "fail"} == own, (
                path.name
            )

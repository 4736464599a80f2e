import pytest

import npuscope
from npuscope.errors import InputError
from npuscope.profile import Latency, Notice
from tests.importers import logs
from tests.support import models


def measured(model, chip, factor, **options):
    """A run of a board that is `factor` times slower than the estimate."""
    profile = npuscope.estimate(model, chip, save=False, **options)
    latency = Latency(basis="measured", ms=profile.latency.ms * factor)
    return profile.model_copy(update={"type": "on_device", "latency": latency, "nodes": [], "findings": []})


def ms(model, chip, **options):
    return npuscope.estimate(model, chip, save=False, **options).latency.ms


@pytest.mark.parametrize("engine", ["npu", "cpu"])
def test_a_factor_of_1_3_is_recovered_on_a_model_that_was_left_out(engine):
    samples = ("sample:kws", "sample:resnet8", "sample:mobilenet_v1")
    result = npuscope.calibrate([measured(each, "imx93", 1.3, engine=engine) for each in samples], "imx93")
    assert result.error_before == pytest.approx(1 - 1 / 1.3)
    assert result.error_after < 0.04
    unseen = models.convolutions(96, 48, 4)
    after = npuscope.estimate(unseen, "imx93-calibrated", engine=engine, save=False)
    assert after.latency.ms / ms(unseen, "imx93", engine=engine) == pytest.approx(1.3, rel=0.03)
    assert after.settings["source"] == "calibrated as imx93-calibrated, on 3 of your runs"


def test_the_command_shows_the_error_before_and_after_and_finds_each_model(cli, tmp_path):
    graphs = [models.convolutions(size, filters) for size, filters in ((16, 16), (32, 8), (24, 32))]
    arguments = []
    for index, graph in enumerate(graphs):
        run, model = tmp_path / f"{index}.json", tmp_path / f"{index}.tflite"
        run.write_text(measured(graph, "mcxn94x", 2).model_dump_json())
        model.write_bytes(graph.data)
        arguments += [run, "--model", model]
    outcome = cli("calibrate", "--target", "mcxn947", "--name", "our-board", *arguments)
    assert (outcome.code, "50%" in outcome.out, "our-board" in outcome.out) == (0, True, True)
    assert ms(graphs[0], "our-board") / ms(graphs[0], "mcxn94x") == pytest.approx(2, rel=0.05)
    assert "--model RUN=MODEL" in cli("calibrate", "-t", "mcxn947", arguments[0]).err


def test_one_model_cannot_check_the_fit_or_narrow_the_range():
    result = npuscope.calibrate([measured("sample:kws", "imxrt700", 1.5)], "imxrt700", name="one")
    assert (result.error_after, [warning.code for warning in result.warnings]) == (None, ["one_model"])
    before, after = (
        npuscope.estimate("sample:resnet8", chip, save=False).latency for chip in ("imxrt700", "one")
    )
    assert after.high_ms / after.ms == pytest.approx(before.high_ms / before.ms, rel=0.03)


def test_no_save_writes_no_target(home):
    assert npuscope.calibrate([measured("sample:kws", "imxrt700", 1.5)], "imxrt700", save=False).path is None
    assert not (home / "targets").exists()


def test_an_estimate_or_another_chips_run_is_refused():
    with pytest.raises(InputError, match="is an estimate"):
        npuscope.calibrate([npuscope.estimate("sample:kws", "imxrt700")], "imxrt700")
    with pytest.raises(InputError, match="is of mcxn94x, not of imxrt700"):
        npuscope.calibrate([measured("sample:kws", "mcxn94x", 1)], "imxrt700")


@pytest.mark.parametrize("name", ["imx95", "mine", "../outside"])
def test_a_calibration_replaces_no_other_target(home, name):
    (home / "targets").mkdir()
    (home / "targets" / "mine.toml").write_text('based_on = "imx93"')
    with pytest.raises(InputError, match=r"exists already|as a target's id"):
        npuscope.calibrate([measured("sample:kws", "imxrt700", 1)], "imxrt700", name=name)
    assert [path.read_text() for path in home.rglob("*.toml")] == ['based_on = "imx93"']


@pytest.mark.parametrize(("clock", "slower"), [("1MHz", 1), ("75MHz", 2)])
def test_the_rate_of_a_logs_ticks_is_the_cores_clock_only_if_it_can_be(clock, slower):
    graph = logs.small_model()
    run = npuscope.import_profile(logs.tflm_csv().encode(), model=graph, clock=clock, save=False)
    result = npuscope.calibrate([run], "mcxn94x", models=[graph], save=False)
    assert result.runs[0].before_ms == pytest.approx(ms(graph, "mcxn94x", engine="cpu") * slower)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"warnings": [Notice(code="instrumented", message="Profiled.")]}, "is invalid. Profiled"),
        ({"warnings": [Notice(code="throttled", message="Hot.")]}, "is in doubt. Hot"),
        ({"type": "mcu"}, "is of an MCU core"),
        ({"target": None, "accelerator": "Ethos-U65"}, "does not have"),
    ],
)
def test_a_time_that_is_not_the_chips_own_is_refused(change, cause):
    with pytest.raises(InputError, match=cause):
        npuscope.calibrate([measured("sample:kws", "imx8mp", 1).model_copy(update=change)], "imx8mp")


@pytest.mark.parametrize("factor", [0.1, 10])
def test_a_run_far_from_its_estimate_is_pointed_out(factor):
    result = npuscope.calibrate([measured("sample:kws", "imxrt700", factor)], "imxrt700", save=False)
    assert result.warnings[0].code == "far_from_estimate"


def test_a_run_is_fitted_at_the_input_size_at_which_it_was_measured(tmp_path):
    shapes, model, run = ["1x48x48x3"], tmp_path / "net.tflite", tmp_path / "run.json"
    model.write_bytes(npuscope.load_model("sample:resnet8").data)
    profile = npuscope.run(model, input_shapes=shapes, runs=2, warmup=1, layers=False, save=False)
    run.write_text(profile.model_dump_json())
    for named in (model, f"{run}={model}"):
        result = npuscope.calibrate([run], "imx93", models=[named], save=False)
        assert result.runs[0].before_ms == pytest.approx(
            ms(model, "imx93", engine="cpu", input_shapes=shapes)
        )

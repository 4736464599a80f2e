import pytest

import npuscope
from tests.analysis.advice import faults
from tests.graph import zoo


def estimate(target, side, **options):
    return npuscope.estimate(zoo.graph_of(faults.sound, side=side), target, save=False, **options)


def advise(target, side, **options):
    return npuscope.advise(zoo.graph_of(faults.sound, side=side), target, **options)


def test_each_size_has_the_figures_of_a_model_built_at_that_size():
    points = advise("imxrt700", 96).sweep.points
    sides = [point.shape[1] for point in points]
    assert sides == sorted(sides) and sides[0] < 96 < sides[-1]
    assert [point.shape[1] for point in points if point.is_current] == [96]
    for point in points:
        built = estimate("imxrt700", point.shape[1])
        assert (point.latency, point.arena_bytes) == (built.latency, built.memory.arena_bytes)


@pytest.mark.parametrize("largest", [160, 320, 544])
def test_the_largest_size_inside_the_budget_is_found_to_the_step(largest):
    budget_ms = estimate("imxrt700", largest).latency.high_ms * 1.001
    advice = advise("imxrt700", 448, budget=budget_ms)
    assert advice.sweep.largest_passing == [1, largest, largest, 3]
    resizing = [finding for finding in advice.findings if finding.code == "input_size"]
    assert len(resizing) == (largest < 448)
    for finding in resizing:
        assert (
            f"1x{largest}x{largest}x3 instead of 1x448x448x3" in finding.message and finding.needs_retraining
        )
        assert finding.gain_ms == pytest.approx(advice.latency.ms - estimate("imxrt700", largest).latency.ms)


def test_on_the_imx93_each_size_is_compiled():
    points = advise("imx93", 16).sweep.points
    assert {point.latency.basis for point in points} == {"vendor"}
    assert points[-1].latency.ms == pytest.approx(estimate("imx93", points[-1].shape[1]).latency.ms)


def test_no_size_meets_an_impossible_budget():
    advice = advise("imxrt700", 96, budget="1us")
    assert (advice.verdict, advice.sweep.largest_passing) == ("fail", None)


def test_the_end_of_the_ram_is_a_cliff():
    advice = advise("mcxn94x", 256)
    (cliff,) = [point for point in advice.sweep.points if point.cliff]
    assert cliff.cliff == "no longer fits in memory"
    largest = advice.sweep.largest_passing[1]
    assert [estimate("mcxn94x", side).memory.fits for side in (largest, cliff.shape[1])] == [True, False]
    assert cliff.shape[1] == largest + 32


def test_weights_that_move_to_flash_are_a_cliff():
    def layers(b):
        return b.conv(b.conv(b.conv(b.input((1, 96, 96, 3)), 16), 256, 3, 16), 640)

    points = npuscope.advise(zoo.graph_of(layers), "imxrt700", reserve="5.8MiB").sweep.points
    assert [point.cliff for point in points if point.cliff] == ["weights move to flash"]


def test_a_channels_first_input_keeps_its_channels():
    shapes = [
        point.shape for point in npuscope.advise(zoo.graph_of(faults.channels_first), "imx95").sweep.points
    ]
    assert len(shapes) > 5 and all(shape[1] == 3 and shape[2] == shape[3] for shape in shapes)


def test_a_spectrogram_keeps_its_bands():
    shapes = [point.shape for point in npuscope.advise("sample:kws", "mcxn94x").sweep.points]
    assert len(shapes) > 5 and {shape[2] for shape in shapes} == {10}


def test_a_model_with_no_image_has_no_sweep():
    assert npuscope.advise(zoo.graph_of(faults.large_matrix), "imx95").sweep is None


def flattener(b, side=32):
    return b.dense(b.conv(b.input((1, side, side, 3)), 8, 3, 2), 40)


def test_each_size_that_needs_new_weights_can_be_estimated_as_its_export_would_be():
    graph = zoo.graph_of(flattener)
    for point in npuscope.advise(graph, "imxrt1170").sweep.points:
        tried = npuscope.estimate(graph, "imxrt1170", input_shapes=[point.shape], save=False)
        built = npuscope.estimate(zoo.graph_of(flattener, side=point.shape[1]), "imxrt1170", save=False)
        assert tried.latency == point.latency == built.latency
        assert tried.memory.flash_bytes == pytest.approx(built.memory.flash_bytes, abs=64)
        assert any("No file can be written" in each.message for each in tried.warnings) != point.is_current


@pytest.mark.parametrize(
    "command",
    [
        ["optimize", "-t", "mcxn94x", "-o", "out"],
        ["package", "-t", "imxrt1170", "-o", "out"],
        ["advise", "-t", "mcxn94x", "--write", "out"],
        ["run"],
        ["run", "--depth", "2"],
    ],
)
def test_made_up_weights_are_never_written_or_run(cli, tmp_path, monkeypatch, command):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "m.tflite").write_bytes(zoo.model_bytes(flattener))
    result = cli(*command, "m.tflite", "--input-shape", "1x16x16x3")
    assert result.code == 2 and "so there is no file to" in " ".join(result.err.split())
    assert not (tmp_path / "out").exists()

import numpy as np
import pytest

from npuscope.errors import InputError
from npuscope.graph.edits.trim import Parts
from npuscope.graph.model import Quantisation
from npuscope.measure.pipeline.figures import pipeline_findings, pipeline_warnings, read_pipeline
from npuscope.measure.pipeline.folder import list_images
from npuscope.measure.pipeline.options import PipelineOptions
from npuscope.measure.pipeline.plan import Plan
from tests.support.vision import RED, fixed_outputs, passthrough, save_images


@pytest.fixture
def plan(tmp_path):
    images = save_images(tmp_path, {"a.png": RED})
    return lambda graph, **options: Plan(
        Parts(graph), PipelineOptions(images, "auto", **options), None
    ).params(2)


@pytest.mark.parametrize(
    ("shape", "expected"),
    [
        ((1, 6, 8, 3), ("nhwc", 6, 8, 3)),
        ((1, 3, 6, 8), ("nchw", 6, 8, 3)),
        ((1, 6, 8, 1), ("nhwc", 6, 8, 1)),
        ((1, 6, 8), ("nchw", 6, 8, 1)),
    ],
)
def test_the_layout_is_read_from_the_shape(plan, shape, expected):
    spec = plan(passthrough(shape))["input"]
    assert (spec["layout"], spec["height"], spec["width"], spec["channels"]) == expected


@pytest.mark.parametrize(
    ("dtype", "scale", "zero_point", "normalise", "black", "white"),
    [
        ("uint8", 1 / 128, 128, "auto", 0, 255),
        ("int8", 1 / 255, -128, "auto", -128, 127),
        ("int8", 0.01866, -14, "auto", -127.5, 106.5),
        ("int8", 1 / 128, 0, "0..1", 0, 128),
        ("int16", 1 / 32767, 0, "auto", -32767, 32767),
        ("float32", 0, 0, "auto", 0, 1),
        ("float32", 0, 0, "-1..1", -1, 1),
        ("float32", 0, 0, "0..255", 0, 255),
        ("float32", 0, 0, "55,0,0/100", -0.55, 2),
    ],
)
def test_red_is_scaled_and_quantised_for_the_tensor(plan, dtype, scale, zero_point, normalise, black, white):
    graph = passthrough((1, 4, 4, 3), dtype, scale and Quantisation((scale,), (zero_point,)))
    spec = plan(graph, normalise=normalise)["input"]
    assert (spec["bias"][0], spec["bias"][0] + 255 * spec["gain"][0]) == pytest.approx(
        (black, white), rel=1e-3
    )


@pytest.mark.parametrize(
    ("shapes", "kind", "classes", "resize"),
    [
        ([(1, 1, 1, 10)], "classifier", 10, "stretch"),
        ([(1, 6, 84)], "yolov8", 2, "letterbox"),
        ([(1, 85, 6)], "yolov8", 2, "letterbox"),
        ([(1, 84, 10)], "yolov8", 80, "letterbox"),
        ([(1, 252, 85)], "yolov5", 80, "letterbox"),
        ([(1, 40, 40, 32), (1, 39, 84)], "yolov8", 3, "letterbox"),
        ([(1, 10), (1, 10, 4), (1,), (1, 10)], "ssd", None, "stretch"),
        ([(1, 4420, 6)], "none", None, "stretch"),
    ],
)
def test_the_kind_of_model_is_read_from_its_outputs(plan, shapes, kind, classes, resize):
    params = plan(fixed_outputs(*map(np.zeros, shapes)))
    decoder = params["decoder"]
    assert (decoder["kind"], decoder["class_count"], params["input"]["resize"]) == (kind, classes, resize)


@pytest.mark.parametrize(
    ("shape", "options", "message"),
    [
        ((1, 640), {}, "takes 1x640 int8, which is not one grey or colour image"),
        ((4, 8, 8, 3), {}, "not one grey or colour image"),
        ((1, 8, 8, 3), {"decoder": "ssd"}, "do not suit --decoder ssd"),
        ((1, 8, 8, 3), {"normalise": "1/0"}, "Cannot use '1/0' for --normalise"),
        ((1, 8, 8, 3), {"normalise": "unit"}, "Cannot use 'unit' for --normalise"),
        ((1, 8, 8, 1), {"normalise": "imagenet"}, "input of 1 channel"),
        ((1, 8, 8, 3), {"normalise": "0.485/0.229"}, "Multiply each by 255"),
    ],
)
def test_what_does_not_suit_the_model_is_refused(plan, shape, options, message):
    with pytest.raises(InputError, match=message):
        plan(passthrough(shape), **options)


def test_a_folder_gives_its_images_and_names_the_pictures_that_it_cannot_read(tmp_path):
    save_images(tmp_path, dict.fromkeys(["b.JPG", "x/a.png", "._b.jpg", ".cache/c.png", "d.gif"], RED))
    (tmp_path / "notes.txt").touch()
    folder = list_images(tmp_path)
    assert folder.names == ["b.JPG", "x/a.png"]
    assert folder.warnings[0].message.endswith("Left out: d.gif.")


def trial(depth, fps, p99_ms):
    stages = [
        {"name": "decode", "mean_ms": 4, "workers": 1},
        {"name": "inference", "mean_ms": 10, "workers": depth},
    ]
    end_to_end = {"name": "end_to_end", "p99_ms": p99_ms}
    return {"depth": depth, "frames": 100, "fps": fps, "stages": stages, "end_to_end": end_to_end}


@pytest.mark.parametrize(
    ("budget_ms", "depth", "limit", "within"),
    [
        (None, 3, "decode", [None] * 4),
        (25, 2, "inference", [True, True, False, False]),
        (5, 1, "inference", [False] * 4),
    ],
)
def test_a_sweep_recommends_the_least_depth_with_the_best_rate_in_budget(budget_ms, depth, limit, within):
    trials = [trial(1, 100, 15), trial(2, 190, 20), trial(3, 248, 30), trial(4, 250, 40)]
    pipeline = read_pipeline(trials, budget_ms, swept=True)
    assert (pipeline.depth, pipeline.limit) == (depth, limit)
    assert [each.within_budget for each in pipeline.sweep] == within
    said = [
        each.code for each in pipeline_warnings(pipeline, budget_ms) + pipeline_findings(pipeline, budget_ms)
    ]
    assert said == ["over_budget" if budget_ms == 5 else "recommended_depth", "pipeline_limit"]


@pytest.mark.parametrize(
    ("frames", "sent"), [(1, "a"), (2, "abc"), (3, "abcd"), (4, "abcde"), (None, "abcde")]
)
def test_only_the_images_that_the_frames_reach_are_sent(tmp_path, frames, sent):
    save_images(tmp_path, {f"{name}.png": RED for name in "acde"})
    (tmp_path / "b.png").write_bytes(b"damaged")
    plan = Plan(Parts(passthrough((1, 4, 4, 3))), PipelineOptions(tmp_path, "auto", frames), None)
    assert "".join(path.stem for path in plan.files().values()) == sent
    assert plan.params(2)["images"] == len(sent)

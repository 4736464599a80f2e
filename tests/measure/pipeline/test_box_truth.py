from pathlib import Path

import pytest

from npuscope.errors import InputError
from npuscope.measure.pipeline.box_truth import BoxTruth
from npuscope.measure.pipeline.folder import ImageFolder
from npuscope.measure.pipeline.labels import COCO_NAMES, ClassNames
from npuscope.measure.pipeline.scores import Prediction
from tests.support.vision import coco

FOLDER = ImageFolder(Path(), ["a.jpg", "b.jpg"])
BOX, EDGES = (20, 10, 100, 50), (0.1, 0.1, 0.6, 0.6)


def score(document, found, classes=1, names=None, offset=None, size=(200, 100)):
    truth = BoxTruth(document, "truth.json", FOLDER, classes, names and ClassNames(names), offset)
    return truth.score({item: Prediction(size, rows) for item, rows in enumerate(found)})


def one_box(category=1, categories=None, box=BOX):
    return coco({"a.jpg": [(category, *box)]}, {1: "thing"} if categories is None else categories)


def test_an_exact_box_scores_one_and_absent_sizes_are_unknown():
    assert score(one_box(), [[(0, 0.9, *EDGES)]]).accuracy == {
        "map": 1, "map50": 1, "map75": 1, "map_small": None, "map_medium": 1, "map_large": None, "mar": 1,
    }  # fmt: skip


def test_a_box_with_an_iou_of_062_passes_three_of_the_ten_thresholds():
    accuracy = score(one_box(), [[(0, 0.9, 0.1, 0.1, 0.41, 0.6)]]).accuracy
    assert (accuracy["map"], accuracy["map50"], accuracy["map75"]) == (0.3, 1, 0)


def test_one_of_two_objects_gives_51_of_the_101_recall_points():
    document = coco({"a.jpg": [(1, *BOX)], "b.jpg": [(1, *BOX)]}, {1: "thing"})
    assert score(document, [[(0, 0.9, *EDGES)], []]).accuracy["map"] == pytest.approx(51 / 101, abs=1e-6)


def test_a_confident_box_in_an_empty_image_halves_the_precision():
    document = coco({"a.jpg": [(1, *BOX)], "b.jpg": []}, {1: "thing"})
    assert score(document, [[(0, 0.5, *EDGES)], [(0, 0.9, *EDGES)]]).accuracy["map"] == 0.5


def test_an_image_id_may_be_written_with_a_point():
    document = one_box()
    document["annotations"][0]["image_id"] = 0.0
    assert score(document, [[(0, 0.9, *EDGES)]]).accuracy["map"] == 1


def test_finding_nothing_scores_zero():
    assert score(one_box(), [[]]).accuracy["map"] == 0


@pytest.mark.parametrize(
    ("category", "categories", "number", "options"),
    [
        (18, {1: "person", 18: "dog"}, 16, {"classes": 80}),
        (18, {1: "person", 18: "dog"}, 17, {"classes": 90}),
        (18, {1: "person", 18: "dog"}, 18, {"classes": 91}),
        (90, {90: "toothbrush"}, 79, {"classes": 80}),
        (16, dict(enumerate(COCO_NAMES[80])), 17, {"classes": 90}),
        (4, {4: "motorbike"}, 3, {"classes": 80}),
        (7, {3: "nut", 7: "bolt"}, 1, {"classes": 2}),
        (7, {3: "nut", 7: "bolt"}, 0, {"classes": 2, "names": ["Bolt", "Nut"]}),
        (5, {}, 4, {"classes": 80, "offset": -1}),
    ],
)
def test_categories_meet_the_models_classes(category, categories, number, options):
    scores = score(one_box(category, categories), [[(number, 0.9, *EDGES)]], **options)
    assert (scores.accuracy["map"], scores.warnings) == (1, [])


def test_a_category_that_only_heads_the_others_is_no_class():
    document = one_box(1, {0: "parts", 1: "nut", 2: "bolt"})
    for category in document["categories"][1:]:
        category["supercategory"] = "parts"
    assert score(document, [[(0, 0.9, *EDGES)]], classes=2).accuracy["map"] == 1


def test_a_category_that_the_model_lacks_is_missed_and_named():
    document = coco({"a.jpg": [(1, *BOX), (2, *BOX)]}, {1: "nut", 2: "washer"})
    scores = score(document, [[(0, 0.9, *EDGES)]], names=["nut"])
    assert scores.accuracy["map"] == 0.5
    assert "washer" in scores.warnings[0].message


def test_a_scaled_image_is_scored_and_a_turned_one_is_not():
    assert score(one_box(), [[(0, 0.9, *EDGES)]], size=(100, 50)).accuracy["map"] == 1
    turned = score(one_box(), [[(0, 0.9, *EDGES)]], size=(100, 200))
    assert (turned.accuracy["map"], turned.images, turned.warnings[0].code) == (None, 0, "image_size_differs")


@pytest.mark.parametrize(
    ("document", "message"),
    [
        (one_box(18, {}), "Cannot tell which of the model's 80 classes"),
        (one_box(box=(0.1, 0.1, 0.5, 0.5)), "look like shares of the image"),
        (one_box(box=(120, 10, 190, 90)), "look like two corners"),
        (one_box(box=(1, 2, 3)), r"annotations\.0\.bbox"),
        (one_box() | {"images": []}, "image id 0, which it does not list"),
        ([{"image_id": 1}], "not a COCO annotation file"),
    ],
)
def test_an_unclear_file_is_refused_with_its_cause(document, message):
    with pytest.raises(InputError, match=message):
        score(document, [[]], classes=80)

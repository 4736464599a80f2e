import math

import pytest

from npuscope.measure.pipeline.heads import Head
from npuscope.measure.pipeline.verification import score_comparison
from npuscope.probe.pipeline.verify import Difference
from tests.support.vision import colour_classifier

RIGHT = [3.0, -4.0, 0.0]


def verdict(tested, trusted=RIGHT, second=None, kind="none", answers=(), further=()):
    found, usual = Difference(), Difference()
    for ours, theirs, others in [(tested, trusted, second), *further]:
        found.add(ours, theirs)
        usual.add(others or theirs, theirs)
    outputs = [{"position": 0, "found": found.figures(), "usual": usual.figures()}]
    return score_comparison(
        {"outputs": outputs, "answers": answers}, colour_classifier(), Head(kind)
    ).accuracy


@pytest.mark.parametrize(
    ("tested", "passed", "similarity"),
    [
        (RIGHT, 1, 1),
        ([3, -3.5, 0], 1, 0.9),
        ([6, -8, 0], 0, 0.5),
        ([0, 0, 0], 0, 0),
        ([-4, 0, 3], 0, 0),
        ([3, -4, math.nan], 0, 0),
        ([3, -4], 0, 0),
    ],
)
def test_close_outputs_pass_and_wrong_ones_fail(tested, passed, similarity):
    accuracy = verdict(tested)
    assert (accuracy["verify_passed"], accuracy["verify_similarity"]) == (passed, pytest.approx(similarity))


def test_an_accelerator_may_differ_about_as_much_as_the_cpus_own_kernels():
    assert verdict([3, -2, 0])["verify_passed"] == 0
    assert verdict([3, -2, 0], second=[1.5, -4, 0])["verify_passed"] == 1


def test_an_output_that_ignores_the_input_fails_however_similar():
    moved = [3, -4, 0.5]
    assert verdict(RIGHT, further=[(RIGHT, moved, moved)])["verify_passed"] == 0
    assert verdict(RIGHT, further=[([3, -4, 0.3], moved, moved)])["verify_passed"] == 1
    assert verdict(RIGHT, further=[(RIGHT, moved, RIGHT)])["verify_passed"] == 1
    assert verdict(RIGHT, further=[(RIGHT, [3, -4, 0.01], None)])["verify_passed"] == 1


def test_outputs_that_prove_nothing_do_not_pass():
    assert verdict([0, 0, 0], second=[0, 0, 1])["verify_passed"] is None
    assert verdict([0, 0], trusted=[0, 0])["verify_passed"] is None


def test_nearly_even_class_scores_in_another_order_fail():
    assert verdict([0.35, 0.33, 0.32], trusted=[0.32, 0.33, 0.35], kind="classifier")["verify_passed"] == 0


def test_a_detector_that_misses_the_objects_fails_on_similar_tensors():
    person = [0, 0.9, 0.1, 0.1, 0.5, 0.5]
    assert verdict(RIGHT, kind="yolov8", answers=[[[], [person]]])["verify_passed"] == 0
    assert (
        verdict(RIGHT, kind="yolov8", answers=[[[[0, 0.4, 0.1, 0.1, 0.5, 0.45]], [person]]])["verify_passed"]
        == 1
    )

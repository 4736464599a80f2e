"""The forms in which Python programs pass things."""

import io

import pytest

import npuscope
from npuscope.errors import InputError


@pytest.mark.parametrize("shapes", [["1x25x10x1"], "1x25x10x1", [(1, 25, 10, 1)], (1, 25, 10, 1)])
def test_an_input_shape_may_be_text_or_numbers_and_is_kept_with_the_run(shapes):
    profile = npuscope.estimate("sample:kws", "imxrt1170", input_shapes=shapes, save=False)
    assert profile.nodes[0].input_shapes[0] == [1, 25, 10, 1]
    again = npuscope.load_model("sample:kws", input_shapes=profile.settings["input_shapes"])
    assert again.main.inputs[0].shape == (1, 25, 10, 1)


def test_a_regression_limit_of_5_is_not_taken_for_500_percent():
    run = npuscope.estimate("sample:kws", "imxrt1170", save=False)
    with pytest.raises(InputError, match="ambiguous"):
        npuscope.check(run, baseline=run, max_regression=5)
    assert npuscope.check(run, baseline=run, max_regression=0.05).gates[0].limit == 0.05


def test_a_models_bytes_and_a_text_stream_are_told_what_to_give():
    with pytest.raises(InputError, match="read_model"):
        npuscope.inspect(b"TFL3")
    with pytest.raises(InputError, match="open as text"):
        npuscope.import_profile(io.StringIO("CONV_2D took 5 ticks (0 ms)."))

from hypothesis import given
from hypothesis import strategies as st

from npuscope.api.models import inspect
from npuscope.reports.tables.names import shortened


@given(st.lists(st.text("ab/;~2", max_size=40), max_size=30), st.integers(6, 30))
def test_different_names_stay_different_and_within_their_room(names, most):
    short = shortened(names, most)
    assert len(set(short.values())) == len(set(names))
    assert all(len(text) <= most for text in short.values())


def test_a_name_keeps_the_part_that_tells_it_from_the_others():
    names = [f"backbone/model/block_{n}_project_BN/FusedBatchNormV3;conv" for n in (1, 2)] + ["plain"]
    assert list(map(shortened(names, 26).get, names)) == [
        "\u2026/block_1_project_BN/\u2026",
        "\u2026/block_2_project_BN/\u2026",
        "plain",
    ]


def test_real_models_layers_are_told_apart_by_their_own_words(shared):
    for model in ("movenet_single_pose_lightning_ptq", "yolov8n-int8", "kws_ref_model", "vww_96_int8"):
        names = [each.name for each in inspect(shared / "models" / f"{model}.tflite").subgraphs[0].operators]
        assert sum("~" in text for text in shortened(names, 28).values()) <= len(names) // 20, model

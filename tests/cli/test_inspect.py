import re

import pytest

from tests.graph import zoo
from tests.support.profiles import HOSTILE


@pytest.fixture
def saved(tmp_path):
    def save(layers):
        path = tmp_path / "model.tflite"
        path.write_bytes(zoo.model_bytes(layers))
        return path

    return save


def test_json_holds_every_tensor_and_operator(cli, saved):
    inspection = cli("inspect", saved("conv"), "--json").json
    assert (inspection["precision"], inspection["macs"], inspection["weights_bytes"]) == ("int8", 12960, 456)
    assert inspection["activation_bytes"] == 864 + 192
    (subgraph,) = inspection["subgraphs"]
    (conv,) = subgraph["operators"]
    assert conv["input_shapes"] == [[1, 9, 12, 8], [6, 3, 3, 8], [6]]
    assert (conv["options"]["padding"], conv["options"]["fusedActivationFunction"]) == ("SAME", "RELU")
    weights = subgraph["tensors"][conv["inputs"][1]]
    assert (weights["kind"], weights["quantisation"]["channels"]) == ("constant", 6)


def test_the_table_fits_80_columns(cli):
    out = cli("inspect", "sample:mobilenet_v2", "--all").out
    assert max(map(len, out.splitlines())) <= 80
    assert re.search(r"0  CONV_2D +1x224x224x3 +1x112x112x32 +int8 +10.8M +992 B", out)
    assert re.search(r"MACs +300.8M", out)


@pytest.mark.parametrize(
    ("layers", "shown"),
    [
        ("while", r"WHILE \u2192 1,2 \(x10\).*Subgraph 2"),
        ("lstm", r"Variables.*1x16"),
        (lambda b: b.custom("Mine", [b.conv(b.input(zoo.IMAGE), 8, 1)]), r"MACs +unknown \(at least 6.9k\)"),
        (lambda b: b.custom("NeutronGraph", [b.input((1, 8))]), r"Neutron compiler \(version unknown\)"),
    ],
)
def test_unusual_structures_are_shown(cli, saved, layers, shown):
    assert re.search(shown, cli("inspect", saved(layers)).out, re.DOTALL)


def test_an_open_size_warns_until_it_is_given(cli, saved):
    path = saved(lambda b: b.conv(b.input((1, -1, -1, 3)), 4))
    assert "assumes 1x1x1x3" in cli("inspect", path).err
    given = cli("inspect", path, "--input-shape", "1x10x10x3", "--json")
    assert (given.json["outputs"][0]["shape"], given.err) == ([1, 10, 10, 4], "")


def test_names_in_the_file_stay_text(cli, saved):
    def layers(b):
        b.description = b.name = HOSTILE
        b.metadata[HOSTILE] = b"x"
        return b.custom("[bold]\x1b[2J", [b.input((1, 4), name="[red]a\x1b[31m")])

    out = cli("inspect", saved(layers)).out
    assert "\x1b" not in out and "[red]a" in out and "[bold]" in out


@pytest.mark.parametrize(
    ("name", "shown"),
    [
        ("person_detect_vela", r"by Vela \d[\d.]+ for ethos-u\d+-\d+"),
        ("yolov8n-int8_neutron_imx95", r"Neutron compiler \d\S+ for imx95"),
        ("kws_ref_model_neutron_mcxn", r"Neutron compiler \d\S+ for mcxn94x"),
        ("kws_ref_model_float32", "float32 with int8 weights"),
    ],
)
def test_a_real_file_shows_how_it_was_made(cli, shared, name, shown):
    assert re.search(shown, cli("inspect", shared / "models" / f"{name}.tflite").out)

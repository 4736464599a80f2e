import io
import zipfile

import pytest

from npuscope.errors import InputError
from npuscope.graph.reader import read_graph
from npuscope.measure.pipeline.folder import ImageFolder
from npuscope.measure.pipeline.heads import Head
from npuscope.measure.pipeline.scores import Prediction
from npuscope.measure.pipeline.truth import read_truth, score_run
from tests.support.vision import colour_classifier

NAMES = ["a.jpg", "cats/b 2.JPG", "caf\u00e9.png"]
CLEAN = "a.jpg,0\ncats/b 2.JPG,2\ncaf\u00e9.png,1\n"


@pytest.fixture
def score(tmp_path):
    """Scores a model that answers 0, 2 and 1, or `answers`."""

    def call(content, answers=(0, 2, 1), classes=3, labels=None, offset=None, names=NAMES, graph=None):
        (tmp_path / "truth").write_bytes(content if isinstance(content, bytes) else content.encode())
        if labels:
            (tmp_path / "labels").write_bytes(labels.encode())
        folder, head = ImageFolder(tmp_path, names), Head("classifier", classes)
        graph = graph or colour_classifier()
        truth = read_truth(tmp_path / "truth", graph, head, folder, labels and tmp_path / "labels", offset)
        predictions = {item: Prediction((1, 1), [answer]) for item, answer in enumerate(answers)}
        return score_run(truth, folder, predictions, set())

    return call


def codes(scores):
    return [warning.code for warning in scores.warnings]


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.replace(",", " "),
        CLEAN.replace(",", "\t").encode("utf-16"),
        CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
        CLEAN.encode("cp1252"),
        CLEAN.replace(" ", "\u00a0"),
        CLEAN.replace("\u00e9", "e\u0301").replace("cats/", "").upper(),
        "sep=;\nOur test set;\n;\nBild;Klasse\n"
        + CLEAN.replace(",", ";").replace("\n", ",0\n")
        + ";\nTotal;3\n",
        '# made by a script\n"0","a.jpg"\n\n"2","C:\\data\\cats\\b 2.JPG"\n"1","./caf\u00e9.png"',
        ",file,width,Class ID,class_name\n0,a.jpg,9,0.0,x\n1,b 2.JPG,9,2.0,y\n2,caf\u00e9.png,9,1.0,z\n",
        "a,0\nb 2,2\ncaf\u00e9,1\n",
        '{"a.jpg": 0, "cats/b 2.JPG": 2, "caf\u00e9.png": "1"}',
        '[{"file": "a.jpg", "label": 0}, {"label": 2, "file": "b 2"}, {"file": "caf\u00e9", "label": 1}]',
    ],
)
def test_a_list_gives_the_same_score_however_it_was_saved(score, content):
    scores = score(content)
    assert (scores.accuracy["top1"], scores.images, scores.warnings) == (1, 3, [])


def test_names_match_in_an_ascii_locale(score):
    names = [name.encode().decode("ascii", "surrogateescape") for name in NAMES]
    assert score(CLEAN, names=names).images == 3


def test_a_null_class_leaves_the_image_unlabelled(score):
    scores = score('{"a.jpg": 0, "b 2.JPG": null, "caf\u00e9.png": 1}')
    assert (scores.images, codes(scores)) == (2, ["images_unlabelled"])


def test_a_bare_list_follows_the_order_of_names(score):
    scores = score("0\n2\n2\n", names=["0.jpg", "1.jpg", "2.jpg"])
    assert (scores.accuracy["top1"], codes(scores)) == (pytest.approx(2 / 3), ["labels_by_order"])
    with pytest.raises(InputError, match="how their names are sorted"):
        score("0\n2\n1\n", names=["1.jpg", "10.jpg", "2.jpg"])


@pytest.mark.parametrize(
    "labels",
    [
        "tench\ngold fish\nshark\n",
        "\ufeffn01440764 tench, Tinca tinca\r\nn01443537 gold_fish\r\nn01484850 white shark, Shark\r\n\r\n",
        "0: tench\n2: shark\n1: gold fish\n",
        "background\ntench\ngold fish\nshark",
        "names:\n  0: tench\n  2: shark  # great white\n  1: 'gold fish'\n",
        "\ufeff# Fish\r\npath: .\r\nnc: 3\r\nnames: ['tench', gold fish,\r\n  shark]\r\ndownload: |\r\n  a: b\r\n",
        "task: classify\nimgsz:\n- 8\n- 8\nnames:\n- tench\n- gold fish\n- shark\n",
        "names:\n\t0: tench\n\t1: gold fish\n\t2: shark\n",
    ],
)
def test_classes_may_be_named(score, labels):
    assert score("a.jpg tench\nb 2.JPG shark\ncaf\u00e9.png Gold fish", labels=labels).accuracy["top1"] == 1


def test_a_yaml_name_that_looks_like_another_type_stays_a_name(score):
    scores = score("a.jpg,no\nb 2.JPG,null\ncaf\u00e9.png,on", labels="names: [no, on, null]")
    assert scores.accuracy["top1"] == 1


def test_names_come_from_the_model_if_it_carries_them(score):
    file = io.BytesIO(colour_classifier().data)
    with zipfile.ZipFile(file, "a") as archive:
        archive.writestr("labels.txt", "x\ny\nz\n")
    graph = read_graph(file.getvalue(), "named.tflite")
    assert score("a.jpg,x\nb 2.JPG,z\ncaf\u00e9.png,z", graph=graph).accuracy["top1"] == pytest.approx(2 / 3)


@pytest.mark.parametrize(
    ("classes", "content", "offset", "answers", "warned"),
    [
        (1001, "a.jpg,0\nb 2.JPG,282", None, (1, 283), True),
        (1001, "a.jpg,1000\nb 2.JPG,283", None, (1000, 283), False),
        (1001, "a.jpg,5\nb 2.JPG,282", 1, (6, 283), False),
        (1001, "a.jpg,5\nb 2.JPG,282", 0, (5, 282), False),
        (1000, "a.jpg,1000\nb 2.JPG,283", None, (999, 282), True),
        (1000, "a.jpg,5\nb 2.JPG,282", None, (5, 282), False),
    ],
)
def test_the_background_class_is_allowed_for(score, classes, content, offset, answers, warned):
    scores = score(content, answers, classes, offset=offset)
    assert (scores.accuracy["top1"], codes(scores)) == (1, ["labels_shifted"] * warned)


def test_numbers_that_look_off_by_one_are_not_passed_over(score):
    scores = score("a.jpg,6\nb 2.JPG,283", answers=(5, 282), classes=1000)
    assert scores.accuracy["top1"] == 0
    assert "--label-offset -1" in scores.warnings[0].message


def test_images_on_one_side_only_are_named_and_left_out(score):
    scores = score("a.jpg,0\ndogs/b 2.JPG,1\n")
    assert (scores.accuracy["top1"], scores.images) == (1, 1)
    assert codes(scores) == ["images_unlabelled", "images_absent"]
    assert "dogs/b 2.JPG" in scores.warnings[1].message


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("a.jpg,283", {"classes": 1001}, "line 1: class 283 is ambiguous"),
        ("a.jpg,0\nb 2.JPG,7", {}, "line 2: class 7 is not among the model's 0 to 2"),
        ("a.jpg,0\na.jpg,1", {}, "line 2: a.jpg already has another class"),
        ("a.jpg,0,1", {}, "more than one column"),
        ("a.jpg;1.000", {}, "'1.000' is not a class number"),
        ("a.jpg,cat", {}, "add --labels FILE"),
        ("a.jpg,cat", {"labels": "x\ny\nz"}, "no class 'cat'"),
        ("a.jpg,crane", {"labels": "crane\ny\ncrane"}, "both class 0 and class 2"),
        ("a.jpg,x", {"labels": "x\ny"}, "names 2 classes, but the model has 3"),
        ("a.jpg,x", {"labels": "nc: 3\nnames: [x, y\nval: z: 1"}, "line 3: not valid YAML"),
        ("a.jpg,x", {"labels": "nc: 3\nnames: data/x.names\nval: z"}, "has no list of class names"),
        ("1.jpg,0", {"names": ["cats/1.jpg", "dogs/1.jpg"]}, "could be cats/1.jpg or dogs/1.jpg"),
        ("x.jpg,0\ny.jpg,1\nz.jpg,2", {}, "no class for any image"),
        ("", {}, "no class for any image"),
        ("{}", {}, "no class for any image"),
        ('{"a.jpg": 0,\n"b.jpg"}', {}, "line 2: not valid JSON"),
        ('{"images": [], "annotations": []}', {}, "is a classifier"),
        ("PK\x03\x04", {}, "Save the list as CSV"),
    ],
)
def test_an_unclear_list_is_refused_with_its_cause(score, content, options, message):
    with pytest.raises(InputError, match=message):
        score(content, **options)

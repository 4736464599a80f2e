"""The terminal answers first, on one screen, and ends on a command that can be pasted."""

import math
import re
import shlex

import pytest

from npuscope.api.exporting import export
from npuscope.graph.signatures import interface_of
from tests.analysis.advice import faults
from tests.graph import zoo
from tests.support.profiles import estimate, measured, network, node, piped
from tests.support.terminal import line_with, widest

MODEL = "Bo's $net (v2).tflite"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def model(tmp_path):
    def write(layers):
        (tmp_path / MODEL).write_bytes(zoo.model_bytes(layers))
        return MODEL

    return write


@pytest.fixture
def saved(tmp_path):
    def save(profile):
        (tmp_path / f"{profile.id}.json").write_bytes(export(profile, "json"))
        return f"{profile.id}.json"

    return save


def height(outcome):
    """The rows that both streams take in a terminal of 80 columns."""
    return sum(max(1, math.ceil(len(line) / 80)) for line in (outcome.out + outcome.err).splitlines())


def hints(outcome):
    return [shlex.split(line)[1:] for line in outcome.out.splitlines() if line.startswith("  npuscope ")]


def ids_under(heading, text):
    rows = text.split(heading)[1].split("\n\n")[0]
    return [int(each) for each in re.findall(r"^ *(\d+)  ", rows, re.MULTILINE)]


def crowded():
    """More of everything than a screen holds."""
    profile = network(300)
    for index, each in enumerate(profile.nodes[:40]):
        each.unit, each.fallback_reason = "cpu", f"cause {index % 20}, " + "and so on " * 8
    profile.findings *= 3
    for index in range(12):
        profile.warn("dynamic_shape", f"Note {index}. " + "It goes on. " * 12)
    profile.warn("guessed_size", "This one matters.")
    return profile


def test_a_profile_takes_one_screen_and_keeps_what_matters_most(cli, saved):
    profile = crowded()
    outcome = cli("show", saved(profile))
    assert height(outcome) <= 50 and widest(outcome.out) <= 80
    parts = ("Verdict", "Total time", "Arena size", "Slowest layers", "CPU fallbacks", "  npuscope ")
    assert outcome.out.startswith("Verdict") and sorted(parts, key=outcome.out.index) == list(parts)
    slowest = sorted(profile.nodes, key=lambda each: -each.ms)[:10]
    assert ids_under("Slowest layers", outcome.out) == [each.id for each in slowest]
    assert "This one matters." in " ".join((outcome.out + outcome.err).split())
    assert re.search(r"note: --all gives \d+ more.\n$", outcome.err)


def test_a_pipeline_takes_one_screen(cli, saved):
    profile = piped()
    profile.nodes, profile.warnings = crowded().nodes, crowded().warnings
    outcome = cli("show", saved(profile))
    assert height(outcome) <= 50 and "200.0" in line_with(outcome.out, "Frame rate")


def test_yolov8n_takes_one_screen(cli, shared):
    outcome = cli("estimate", shared / "models" / "yolov8n-int8.tflite", "-t", "imx95")
    assert height(outcome) <= 50 and len(ids_under("Slowest layers", outcome.out)) == 10


def test_fallbacks_are_grouped_by_cause_with_the_costliest_first(cli, saved):
    causes = [("TANH", 1.0, "too wide"), ("MUL", 2.5, "float"), ("ADD", 2.0, "too wide")]
    nodes = [node(at, op, ms, "cpu", fallback_reason=why) for at, (op, ms, why) in enumerate(causes, 1)]
    table = cli("show", saved(estimate([node(0), *nodes]))).out.split("CPU fallbacks")[1]
    assert [" ".join(line.split()) for line in table.splitlines()[2:4]] == [
        "TANH +1 2 3.0 ms too wide",
        "MUL 1 2.5 ms float",
    ]


def test_all_gives_every_node_and_note_once_and_json_is_whole_without_it(cli, saved):
    path = saved(crowded())
    whole = cli(*hints(cli("show", path))[0])
    assert ids_under("Nodes\n", whole.out) == list(range(300))
    assert whole.out.count("block_60/") == 4
    assert [whole.err.count(f"Note {index}.") for index in range(12)] == [1] * 12
    as_json = cli("show", path, "--json").json
    assert (len(as_json["nodes"]), len(as_json["warnings"])) == (300, 13)


def test_a_diff_lists_only_what_changed_and_the_largest_change_first(cli, saved):
    nodes = [node(index) for index in range(60)]
    before = saved(estimate(nodes))
    nodes[7].ms, nodes[30].ms = 2.0, 9.0
    outcome = cli("diff", before, saved(estimate(nodes)))
    assert re.findall(r"layer_\d+", outcome.out) == ["layer_30", "layer_7"]
    assert len(re.findall(r"layer_\d+", cli(*hints(outcome)[0]).out)) == 60
    assert height(cli("diff", saved(network(300, seed=1)), saved(crowded()))) <= 50


def test_a_diff_names_an_input_that_changed(cli, saved):
    graphs = (zoo.graph_of(faults.sound, side=side) for side in (8, 12))
    runs = [saved(estimate([node(0)], interface=interface_of(graph))) for graph in graphs]
    changes = cli("diff", *runs).out.split("Inputs and outputs that changed")[1].split("\n\n")[0]
    assert "1x8x8x3" in changes and "1x12x12x3" in changes


def test_inspect_leaves_a_long_list_of_operators_to_all(cli):
    outcome = cli("inspect", "sample:mobilenet_v2")
    assert height(outcome) <= 50 and "By operator type" in outcome.out
    assert hints(outcome) == [["inspect", "sample:mobilenet_v2", "--all"]]


def test_a_refusal_is_said_once_and_first(cli, model):
    outcome = cli("estimate", model(lambda b: b.op("GELU", [faults.sound(b, 8)])), "-t", "mcxn94x")
    assert outcome.out.startswith("This model cannot run.\nGELU")
    assert " ".join((outcome.out + outcome.err).split()).count("has no kernel for GELU") == 1


def test_a_note_that_many_chips_share_is_said_once(cli, model):
    outcome = cli("fit", model(faults.in_float), "-t", "mcxn94x", "-t", "mcxn54x", "-t", "imxrt700")
    assert " ".join((outcome.out + outcome.err).split()).count("This is a float model") == 1


@pytest.mark.parametrize(
    ("line", "verbs"),
    [
        ("estimate -t imx95 --reserve 1KiB", ["show", "advise"]),
        ("estimate -t mcxn94x --reserve 508KiB --no-save", ["estimate", "fit"]),
        ("fit -t imx95 -t mcxn94x --budget 1s", ["estimate"]),
        ("fit -t imx95 -t mcxn94x --budget 1us", ["advise"]),
        ("advise -t imx95", ["advise"]),
        ("optimize -t imx95 --trim -o out.tflite", ["estimate"]),
    ],
)
def test_each_hint_runs_as_it_is_printed_and_a_pipe_gets_only_the_answer(cli, model, line, verbs):
    verb, *flags = line.split()
    outcome = cli(verb, model(lambda b: b.softmax(b.conv(b.input((1, 4, 2, 8)), 2000, 1))), *flags)
    assert [words[0] for words in hints(outcome)] == verbs
    assert widest(outcome.out) <= 80 and height(outcome) <= 50
    assert not re.search(r" $|\x1b|\r", outcome.out + outcome.err, re.MULTILINE)
    assert all(each.startswith(("note: ", "warning: ")) for each in outcome.err.splitlines())
    for words in hints(outcome):
        assert words[0] == "show" or words[1] == ("out.tflite" if verb == "optimize" else MODEL)
        if words[0] not in ("show", "optimize"):
            assert ("--reserve" in words) == ("--reserve" in flags)
        assert cli(*words).code == 0


@pytest.mark.parametrize("line", ["estimate --all", "advise --budget 9ms", "check --budget 9ms"])
def test_an_estimated_time_has_two_digits_in_every_sentence(cli, model, line):
    verb, *flags = line.split()
    outcome = cli(verb, model(lambda b: b.mean(faults.sound(b, 12))), "-t", "mcxn94x", *flags)
    times = re.findall(r"([\d.,]+)\sms", outcome.out + outcome.err)
    assert len(times) > 1 and max(len(re.sub(r"\D", "", each).strip("0")) for each in times) == 2


@pytest.mark.parametrize("verb", ["fit", "advise"])
def test_the_hint_for_a_model_that_no_chip_runs_mends_it(cli, model, verb):
    path = model(lambda b: b.op("GELU", [faults.sound(b, 8)]))
    optimize = hints(cli(verb, path, "-t", "mcxn94x"))[0]
    assert optimize[:2] == ["optimize", MODEL]
    assert cli(*optimize).out.startswith("Verdict: pass")


def test_a_workload_that_no_chip_passes_points_to_its_heaviest_model(cli, model, tmp_path):
    heavy = f'file = "../{model(faults.sound)}"\nrate = "500Hz"\ninput_shapes = ["1x12x12x3"]'
    (tmp_path / "app").mkdir()
    (tmp_path / "app/w.toml").write_text(
        f'[[models]]\nfile = "sample:kws"\nrate = "1Hz"\n[[models]]\n{heavy}'
    )
    advise = hints(cli("fit", "app/w.toml", "-t", "imxrt1060"))[-1]
    assert advise[2:] == ["--target", "imxrt1060", "--budget", "2ms", "--input-shape", "1x12x12x3"]
    assert cli(*advise, "--json").json["model"]["name"] == MODEL


def test_a_measured_run_gets_no_pass_that_would_seem_to_vouch_for_its_outputs(cli, saved):
    run = measured([1.0], memory=network(2).memory)
    assert "Verdict" not in cli("show", saved(run)).out


@pytest.mark.parametrize("line", ["estimate -t imx95", "fit -t imx95", "advise -t imx95"])
def test_an_open_input_size_is_asked_for(cli, model, line):
    verb, *flags = line.split()
    outcome = cli(verb, model(lambda b: b.conv(b.input((1, -1, -1, 3)), 8)), *flags)
    assert " ms" not in outcome.out and outcome.err == ""
    assert hints(outcome) == [[verb, MODEL, *flags, "--input-shape", "1x224x224x3"]]
    assert " ms" in cli(*hints(outcome)[0]).out
    assert "guessed_size" in cli(verb, MODEL, *flags, "--json").out

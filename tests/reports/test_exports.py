import csv
import io
import json
from pathlib import Path
from xml.etree import ElementTree

import jsonschema_rs
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from npuscope.api.decisions import check, diff
from npuscope.api.exporting import export
from npuscope.errors import InputError
from npuscope.profile import Latency, Profile
from npuscope.reports.json import profile_schema
from npuscope.reports.junit import check_junit
from npuscope.reports.markdown import check_markdown, diff_markdown
from npuscope.reports.text import printable
from tests.support.profiles import HOSTILE, delegated, estimate, hostile, measured, network, node, piped

SCHEMA = Path(__file__).parents[2] / "docs" / "profile.schema.json"
BARE = Profile(type="mcu", latency=Latency(basis="measured"))


def test_the_published_schema_is_current():
    hint = "run `make reference`"
    assert json.loads(SCHEMA.read_text(encoding="utf-8")) == json.loads(profile_schema()), hint


@pytest.mark.parametrize("profile", [network(5), hostile(), BARE], ids=["estimate", "hostile", "bare"])
def test_json_meets_the_schema_and_loses_nothing(profile):
    validator = jsonschema_rs.validator_for(json.loads(profile_schema()))
    document = json.loads(export(profile, "json"))
    validator.validate(document)
    assert Profile.model_validate(document) == profile
    del document["latency"]["low_ms"]
    assert not validator.is_valid(document)


def csv_rows(profile, **dialect):
    return list(csv.DictReader(io.StringIO(export(profile, "csv").decode(), newline=""), **dialect))


def test_csv_has_a_row_for_each_node_and_leaves_unknown_cells_empty():
    rows = csv_rows(delegated())
    keys = ("id", "parent", "operators", "ms", "share", "input_shapes", "cycles", "ddr_read_bytes")
    assert len(rows) == 4
    assert [rows[0][key] for key in keys] == ["0", "", "0 1", "6.0", "0.75", "", "", ""]
    assert [rows[1][key] for key in keys] == ["1", "0", "0", "4.0", "0.5", "1x224x224x3", "", "1048576"]


def test_the_csv_of_a_run_with_only_a_total_has_it_as_far_as_it_holds():
    untimed = measured([2.5], [node(0, ms=None)])
    cut, simulated = measured([2.5]), measured([2.5])
    cut.warn("truncated", "Cut.")
    simulated.warn("simulator", "A PC.")
    totals = [csv_rows(run)[-1] for run in (measured([2.5]), untimed, cut, simulated)]
    assert [(row["op"], row["name"], row["ms"]) for row in totals] == [
        *[("TOTAL", "Total time: 2.500 ms", "2.5")] * 2,
        ("TOTAL", "Total time: at least 2.500 ms", "2.5"),
        ("TOTAL", "Total time: invalid", ""),
    ]


def test_csv_and_the_overlay_tell_an_estimate_from_a_measurement():
    runs = (network(2), delegated())
    assert [csv_rows(run)[0]["basis"] for run in runs] == ["vendor", "measured"]
    names = [json.loads(export(run, "model-explorer"))["name"] for run in runs]
    assert names == ["net.tflite (estimated ms)", "net.tflite (measured ms)"]


@pytest.mark.parametrize("name", [HOSTILE, "+1", "-1", "@SUM(A1)", " =1", "\t=1", "\r=1", "a;=1", 'a;"=1'])
@pytest.mark.parametrize("delimiter", [",", ";"])
def test_no_csv_cell_is_a_formula(name, delimiter):
    text = export(estimate([node(0, name, name=name, fallback_reason=name)]), "csv").decode()
    cells = [cell for row in csv.reader(io.StringIO(text, newline=""), delimiter=delimiter) for cell in row]
    assert text.count("\n") == 2
    assert not [cell for cell in cells if cell.lstrip().startswith(tuple("=+-@"))]


def test_csv_leaves_ordinary_names_alone():
    name = 'model/conv-1/Relu;model/bn, "\u00e9"'
    assert csv_rows(estimate([node(0, name=name)]))[0]["name"] == name


def parsed(markdown):
    """The kinds of block and span that a GitHub-like renderer finds, and the text of each block."""
    tokens = MarkdownIt("commonmark").enable(["table", "strikethrough"]).parse(markdown)
    kinds = [
        each.type for token in tokens for each in (token, *(token.children or ())) if each.type != "text"
    ]
    return kinds, ["".join(span.content for span in token.children) for token in tokens if token.children]


def test_markdown_has_every_section_of_the_profile():
    profile = piped()
    profile.memory, profile.findings = network(4).memory, network(4).findings
    text = export(profile, "markdown").decode()
    assert [line[3:] for line in text.splitlines() if line.startswith("## ")] == [
        *("Findings", "Memory", "Tensors alive at the peak", "CPU fallbacks", "By operator type", "By unit"),
        *("Pipeline", "Stages", "Depth sweep", "Accuracy", "Nodes"),
    ]
    assert "- **Total time**: 7.997 ms, measured, mean of 200 runs" in text
    assert "| 1 | \u2514 stem | CONV_2D | NPU | 4.000 ms | 50.0% | 1,000 | 250 |" in text


@given(st.text("ab1 \n\\`*_[]()<>&#|~!-+=.:;", min_size=1, max_size=12).filter(lambda text: text.strip()))
@example(HOSTILE)
@example("1. a")
@example("1.")
@example("- a")
@example("---")
@example("a_b_ __c__")
def test_a_name_stays_text_in_markdown(name):
    def report(name):
        profile = network(2)
        profile.name = profile.nodes[0].name = profile.findings[0].message = name
        profile.findings[0].gain_ms = None
        return parsed(export(profile, "markdown").decode())

    kinds, texts = report(name)
    plain_kinds, plain_texts = report("plain")
    assert kinds == plain_kinds
    shown = [text for text, plain in zip(texts, plain_texts, strict=True) if plain == "plain"]
    assert shown == [printable(name).strip()] * 3


def test_names_stay_text_in_the_markdown_of_a_diff_and_a_check():
    run = hostile()
    for text in (diff_markdown(diff(run, run)), check_markdown(check(run, no_new_fallbacks=True))):
        kinds, texts = parsed(text)
        assert not {"html_inline", "html_block", "link_open", "em_open"} & set(kinds)
        assert printable(HOSTILE) in texts


def test_junit_has_a_case_for_each_gate():
    result = check(hostile(), budget="1s", max_arena="1MiB", no_new_fallbacks=True)
    suite = ElementTree.fromstring(check_junit(result).encode()).find("testsuite")
    assert [suite.get(key) for key in ("tests", "failures", "errors", "skipped")] == ["3", "1", "1", "0"]
    outcomes = {case.get("name"): case[0].tag for case in suite}
    assert outcomes == {"budget": "system-out", "arena": "error", "fallbacks": "failure"}
    assert printable(HOSTILE) in suite.find("testcase/failure").get("message")


def overlay(profile):
    document = json.loads(export(profile, "model-explorer"))
    assert [stop["stop"] for stop in document["gradient"]] == [0, 0.5, 1]
    return {key: result["value"] for key, result in document["results"].items()}


def test_the_overlay_gives_each_operator_its_own_time():
    assert overlay(delegated()) == {"0": 4.0, "1": 1.0, "2": 2.0}


def test_the_overlay_divides_a_fused_node_and_omits_an_unknown_one():
    nodes = [node(0, ms=3.0, operators=[0, 1]), node(1, ms=None, operators=[2])]
    assert overlay(measured([3.0], nodes)) == {"0": 1.5, "1": 1.5}


def test_a_run_with_no_operators_has_no_overlay():
    with pytest.raises(InputError, match="import it again with --model"):
        export(measured([1.0], [node(0, operators=[])]), "model-explorer")

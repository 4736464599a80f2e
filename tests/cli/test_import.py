import codecs
import gzip
import io
import json

import pytest

from npuscope.api import importing
from npuscope.api.importing import MAX_IMPORT_BYTES, import_profile
from npuscope.api.runs import history, raw_log
from npuscope.errors import InputError
from tests.importers import logs


@pytest.fixture
def write(tmp_path):
    def write(content, name="capture.txt"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return write


def test_an_import_is_saved_with_its_raw_log(cli, write):
    capture = logs.runner_console(logs.runner_json(logs.COMPILED_LAYERS))
    model = write(logs.small_model().data, "small.tflite")
    profile = cli(
        "import", write(capture), "-t", "MCX N947", "--model", model, "--name", "first", "--json"
    ).json
    assert (profile["type"], profile["target"], profile["nodes"][0]["operators"]) == (
        "mcu",
        "mcxn94x",
        [0, 1],
    )
    assert cli("show", "first", "--json").json == profile
    assert raw_log("first") == capture


def test_the_terminal_shows_the_header_the_layers_and_the_totals(cli, write, monkeypatch):
    monkeypatch.setenv("COLUMNS", "120")
    reply = logs.runner_json(logs.COMPILED_LAYERS, model_size=2048)
    shown = cli("import", write(reply), "--target", "mcxn94x", "--no-save", "--all").out
    for part in (
        "mcxn94x",
        "Neutron",
        "4.2 KiB",
        "2 KiB",
        "0.068 ms",
        "logits",
        "1x8x8x3",
        "SOFTMAX",
        "NPU",
        "CPU",
        "\u2588",
    ):
        assert part in shown
    assert history().total == 0


@pytest.mark.parametrize(
    "encode",
    [
        lambda text: text.encode("utf-8-sig"),
        lambda text: text.encode("utf-16"),
        lambda text: codecs.BOM_UTF16_BE + text.encode("utf-16-be"),
        lambda text: text.encode("utf-16-le"),
        lambda text: b"\xff\x00\xf8noise\n" + text.encode(),
        lambda text: b"\0" * 61 + text.encode() + b"\0" * 50,
        lambda text: b"\0\x80\0\x1b[0m\xfe\0\n" + text.encode(),
        lambda text: text.encode().replace(b"\r\n", b"\r\0\n"),
    ],
)
def test_every_encoding_gives_the_same(encode):
    for text in logs.one_of_each().values():
        expected = logs.content(import_profile(text.encode(), save=False))
        assert logs.content(import_profile(encode(text), save=False)) == expected


def test_wide_characters_in_names_are_kept():
    reply = logs.runner_json().replace("features", "\u7279\u5fb4\U0001f600")
    for encoding in ("utf-8", "utf-8-sig", "utf-16"):
        assert import_profile(reply.encode(encoding), save=False).nodes[0].name == "\u7279\u5fb4\U0001f600"


def test_a_dash_reads_standard_input_and_the_clock_gives_times(cli, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(logs.tflm_csv().encode())))
    assert cli("import", "-", "--clock", "1MHz", "--json").json["latency"]["ms"] == 0.987


@pytest.mark.parametrize(
    ("content", "flags", "cause"),
    [
        (logs.runner_json()[:-9], [], "truncated"),
        (logs.small_model().data, [], "is a model, not a log"),
        (gzip.compress(b"a log", mtime=0), [], "compressed"),
        (logs.tflm_csv(), ["--clock", "150"], "150MHz"),
        (logs.tflm_csv(), ["--target", "pdp11"], "Unknown target"),
        (logs.tflm_csv(), ["--model", "sample:kws"], "does not match"),
        ('{"schema": 2}', [], "newer npuscope"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 24 else "",
)
def test_bad_input_exits_2_and_saves_nothing(cli, write, content, flags, cause):
    outcome = cli("import", write(content), *flags, "--json")
    assert (outcome.code, outcome.out, history().total) == (2, "", 0)
    assert cause in outcome.err and outcome.err.count("\n") <= 2


def test_a_saved_profile_imports_as_it_was_and_options_only_add_to_it(cli, write):
    first = cli("import", write(logs.tflm_csv() * 2), "--no-save", "--json").json
    saved = write(f"warning: no clock\n{json.dumps(first, indent=2)}\n$ ", "saved.json")
    assert cli("import", saved, "--json").json == first
    again = cli("import", saved, "--clock", "1MHz", "--target", "imxrt700", "--json").json
    assert (again["latency"]["ms"], again["target"], again["warnings"]) == (0.987, "imxrt700", [])
    assert history().total == 2
    assert "is of imxrt700" in cli("import", write(json.dumps(again)), "--target", "imx93").err
    assert "does not match" in cli("import", saved, "--model", "sample:kws").err


def test_a_file_past_the_limit_is_refused_unread(tmp_path):
    with (tmp_path / "huge.log").open("wb") as file:
        file.truncate(MAX_IMPORT_BYTES + 1)
    with pytest.raises(InputError, match="larger than 256 MiB"):
        import_profile(tmp_path / "huge.log")


@pytest.mark.parametrize("wrap", [bytes, io.BytesIO])
def test_content_may_reach_the_limit_but_not_pass_it(monkeypatch, wrap):
    reply = logs.runner_json().encode()
    monkeypatch.setattr(importing, "MAX_IMPORT_BYTES", len(reply))
    assert import_profile(wrap(reply), save=False).latency.ms == 0.987
    with pytest.raises(InputError, match=r"up\.json is larger than"):
        import_profile(wrap(reply + b" "), source_name="up.json")

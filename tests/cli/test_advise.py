import pytest

from tests.analysis.advice import faults
from tests.graph import zoo
from tests.support.terminal import widest


@pytest.fixture
def advise(cli, tmp_path):
    def run(layers, *arguments):
        path = tmp_path / "model.tflite"
        path.write_bytes(zoo.model_bytes(layers))
        return cli("advise", path, *arguments)

    return run


def flowing(text):
    return " ".join(text.split())


def test_advice_reads_within_80_columns(advise):
    latency = advise(faults.unsupported_activation, "--target", "rt700", "--json").json["latency"]
    outcome = advise(faults.unsupported_activation, "--target", "rt700", "--budget", f"{latency['ms']}ms")
    assert outcome.code == 0 and widest(outcome.out) <= 80
    for words in ("Verdict close. The estimated", "ELU falls back", "needs retraining", "1x64x64x3", "now",
                  "The largest size that safely meets"):  # fmt: skip
        assert words in flowing(outcome.out)


def test_json_is_alone_on_stdout_and_nothing_is_saved(advise, cli):
    outcome = advise(faults.float_input, "--target", "imx8mp", "--json")
    assert outcome.json["findings"][0]["code"] == "input_conversion"
    assert cli("history", "--json").json["runs"] == []


def test_a_model_with_nothing_to_gain_says_so(advise):
    out = flowing(advise(lambda b: b.dense(b.input((1, 16)), 16), "--target", "imx95", "--budget", "9ms").out)
    assert "No change that was tried gains enough" in out and "No other size was tried" in out


def test_an_operators_name_stays_text(advise):
    out = advise(lambda b: b.custom("[red]\x1b[2J", [faults.sound(b)]), "--target", "imx95").out
    assert "\x1b" not in out and "[red]" in out


@pytest.mark.parametrize(
    ("layers", "arguments", "cause"),
    [
        (faults.sound, ["--target", "imx8mpp"], "Did you mean imx8mp"),
        (faults.sound, ["--target", "imx95", "--budget", "fast"], "budget"),
        (faults.sound, ["--target", "imxrt1060", "--engine", "npu"], "NPU"),
        (lambda b: b.custom("NeutronGraph", [b.input((1, 8))]), ["--target", "imx95"], "Give the original"),
    ],
)
def test_bad_input_exits_2_with_the_cause(advise, layers, arguments, cause):
    outcome = advise(layers, *arguments)
    assert (outcome.code, outcome.out) == (2, "") and cause in outcome.err


def test_advice_is_also_a_page_and_markdown(advise, tmp_path):
    files = [tmp_path / "advice.html", tmp_path / "advice.md"]
    advise(faults.float_input, "--target", "imx8mp", "--html", files[0], "--markdown", files[1])
    for file in files:
        assert "which removes QUANTIZE" in file.read_text(encoding="utf-8")

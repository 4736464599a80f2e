"""The README and the manual say what the product does."""

import itertools
import re
import runpy
import shlex
from pathlib import Path

import pytest
import skimage.data
from PIL import Image

from npuscope.graph.load import load_graph
from npuscope.targets.catalog import get_target
from tests.support.hub import Hub
from tests.support.sshd import ssh_board

ROOT = Path(__file__).parents[1]
README = ROOT / "README.md"
PAGES = [README, *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)


def commands(page):
    lines = (shlex.split(line, comments=True) for block in blocks(page, "sh") for line in block.splitlines())
    return [words[1:] for words in lines if words[:1] == ["npuscope"]]


@pytest.fixture
def follow(cli, tmp_path, monkeypatch):
    """Runs commands beside a folder of photographs. Each must succeed."""
    monkeypatch.chdir(tmp_path)
    Path("photos").mkdir()
    for name, left in itertools.product(("astronaut", "chelsea", "coffee", "rocket"), (0, 60, 120)):
        Image.fromarray(getattr(skimage.data, name)()[:224, left : left + 224]).save(
            f"photos/{name}{left}.jpg"
        )

    def run(*command):
        outcome = cli(*command)
        assert outcome.code == 0, (command, outcome.out, outcome.err)
        return outcome.out

    return run


def test_the_readmes_commands_succeed_and_its_output_is_real(follow):
    printed = [follow(*command) for command in commands(README) if command != ["serve"]]
    assert [command[0] for command in commands(README)[:3]] == ["fit", "optimize", "package"]
    assert float(re.search(r"Error of scores: ([\d.]+)%", printed[1])[1]) < 15, (
        "with room for other photographs"
    )
    assert printed[0] == blocks(README, "text")[0]
    assert Path("app/fast_imx93.tflite").exists()
    assert "<html" in Path("report.html").read_text(encoding="utf-8")


def walkthrough(sample):
    """The commands from the `fit` of this sample up to the next `fit`."""
    every = commands(ROOT / "docs" / "walkthroughs.md")
    first, *rest = itertools.dropwhile(lambda command: command[:2] != ["fit", sample], every)
    return [first, *itertools.takewhile(lambda command: command[0] != "fit", rest)]


def test_the_walkthrough_for_an_mcu(follow):
    printed = {}
    for command in walkthrough("sample:resnet8_float"):
        if command[0] == "import":  # what the package's profiler would print, at 2 ms a layer
            layers = [f"{each.op} took 2000000 ticks" for each in load_graph("small.tflite").main.operators]
            lines = ["Ticks per second: 1000000000", *layers, f"Total ticks: {2000000 * len(layers)}\n"]
            Path("console.log").write_text("\n".join(lines), encoding="utf-8")
        printed[command[0]] = follow(*command)
    assert len(re.findall(r"^(?:mcxn|imxrt).*fail.* → pass", printed["fit"], re.MULTILINE)) == 7
    assert "small_self_test" in Path("firmware/small_model.h").read_text(encoding="utf-8")
    assert "SMALL_PROFILE" in Path("firmware/small.cmake").read_text(encoding="utf-8")
    assert "PASS" in printed["check"]


def test_the_walkthrough_for_linux_with_this_machine_as_its_board(follow, cli, tmp_path, monkeypatch):
    printed = {}
    with ssh_board(tmp_path / "board") as board:
        monkeypatch.setenv("NPUSCOPE_SSH_CONFIG", str(board.ssh_config))
        for command in walkthrough("sample:mobilenet_v2"):
            if command[0] == "check":  # whether this machine keeps up is no matter
                gates = {gate["name"]: gate for gate in cli(*command, "--json").json["gates"]}
                assert gates["fps"]["actual"] > 0 and gates["verified"]["verdict"] == "pass"
            else:
                printed[command[0]] = follow(*(board.address if "@" in word else word for word in command))
    assert re.search(r"^imx93 +NPU .* pass", printed["fit"], re.MULTILINE)
    assert "class Model" in Path("app/mobilenet_v2_model.py").read_text(encoding="utf-8")


def test_the_readmes_hub_starts(home):
    assert ["serve"] in commands(README)
    with Hub(home) as hub:
        assert "Which chip" in hub.api.get(f"{hub.url}/").text


def test_the_api_references_example_runs(capsys):
    exec(blocks(ROOT / "docs" / "api.md", "python")[0], {})
    assert float(capsys.readouterr().out.split()[0]) > 0


def test_the_model_builders_example_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec(blocks(ROOT / "docs" / "models.md", "python")[0], {})
    assert load_graph("draft.tflite").main.outputs[0].shape == (1, 10)


def test_the_example_target_file_loads(home):
    (home / "targets").mkdir()
    (home / "targets" / "our-board.toml").write_text(blocks(ROOT / "docs" / "targets.md", "toml")[0])
    assert get_target("our-board").npu.sram_bytes == 96 << 10


def test_the_reference_is_current():
    reference = runpy.run_path(str(ROOT / "docs" / "reference.py"))
    for page in reference["PAGES"]:
        assert page.read_text(encoding="utf-8") == reference["current"](page), "run `make reference`"


def anchors(page):
    titles = re.findall(r"^#+ (.*)", page.read_text(encoding="utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", title.lower()).replace(" ", "-") for title in titles}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_each_link_leads_somewhere_and_the_readme_lists_each_page(page):
    broken = []
    for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        goal = page.parent / name if name else page
        if not goal.exists() or (anchor and anchor not in anchors(goal)):
            broken.append(f"{name}#{anchor}")
    assert broken == []
    assert page == README or f"(docs/{page.name})" in README.read_text(encoding="utf-8")

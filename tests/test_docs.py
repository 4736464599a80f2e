"""The README and the manual say what the product does."""

import re
import runpy
import shlex
from pathlib import Path

import pytest

from npuscope.targets.catalog import get_target
from tests.support.hub import Hub

ROOT = Path(__file__).parents[1]
README = ROOT / "README.md"
PAGES = [README, *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)


def readme_commands():
    lines = (
        shlex.split(line, comments=True) for block in blocks(README, "sh") for line in block.splitlines()
    )
    return [words[1:] for words in lines if words[:1] == ["npuscope"]]


def test_the_readmes_commands_succeed_and_its_output_is_real(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    commands = [command for command in readme_commands() if command != ["serve"]]
    outcomes = [cli(*command) for command in commands]
    assert [
        (command, outcome.err) for command, outcome in zip(commands, outcomes, strict=True) if outcome.code
    ] == []
    assert {"fit", "estimate", "advise", "diff", "check", "run", "export"} <= {
        command[0] for command in commands
    }
    assert [line.rstrip() for line in outcomes[0].out.splitlines()] == blocks(README, "text")[0].splitlines()
    assert "<html" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_the_readmes_hub_starts(home):
    assert ["serve"] in readme_commands()
    with Hub(home) as hub:
        assert "Which chip" in hub.api.get(f"{hub.url}/").text


def test_the_api_references_example_runs(capsys):
    exec(blocks(ROOT / "docs" / "api.md", "python")[0], {})
    assert float(capsys.readouterr().out.split()[0]) > 0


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

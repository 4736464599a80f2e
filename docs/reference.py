"""Writes the parts of the manual that come from the code. Each page keeps its hand-written head."""

import inspect
import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

import typer

import npuscope
from npuscope.caveats import CAVEATS
from npuscope.cli.app import app
from npuscope.reports.json import profile_schema

MARK = "<!-- `make reference` writes the rest of this page. -->"


def _cell(text):
    return " ".join(text.split()).replace("|", "\\|")


def _command(command, path):
    if hasattr(command, "list_commands"):
        for name in command.list_commands(None):
            yield from _command(command.get_command(None, name), [*path, name])
        return
    arguments = [each for each in command.params if each.param_type_name == "argument"]
    flags = [each for each in command.params if each not in arguments and not each.hidden]

    def label(each):
        if each in flags:
            value = "" if each.is_flag else f" {each.metavar or each.name.upper()}"
            return ", ".join(each.opts + each.secondary_opts) + value
        return each.metavar or each.name.upper()

    text, _, table = inspect.cleandoc(command.help).partition("\n\n\b\n")  # Click's mark for fixed layout
    yield f"## {' '.join(path)}\n\n{text}\n"
    if table:
        yield f"```text\n{table}\n```\n"
    if arguments or flags:
        yield "| Takes | Meaning |\n|---|---|"
        for each in (*arguments, *flags):
            note = " Required." * (each.required and each in flags)
            note += f" Default: `{each.default}`." * (each.default not in (None, False, "", "0"))
            yield f"| `{_cell(label(each))}` | {_cell((each.help or '') + note)} |"
        yield ""


def commands():
    return _command(typer.main.get_command(app), [])


def api():
    for name in npuscope.__all__:
        function = getattr(npuscope, name)
        if inspect.isfunction(function):
            signature = inspect.signature(function)
            bare = signature.replace(
                parameters=[each.replace(annotation=each.empty) for each in signature.parameters.values()],
                return_annotation=signature.empty,
            )
            call = re.sub(r"<function (\w+) at \w+>", r"\1", str(bare))
            result = re.sub(r"\b(\w+\.)+", "", inspect.formatannotation(signature.return_annotation))
            yield f"## {name}\n\n`{name}{call} -> {result}`\n\n{inspect.getdoc(function)}\n"
    yield from profile_keys()


def profile_keys():
    yield (
        "## JSON\n\nThe keys of a profile, from [its schema](profile.schema.json). "
        "Every key is always present, and later releases may add more. An unknown figure is `null`, never 0.\n"
    )
    schema = json.loads(profile_schema())
    records = (each for each in (schema, *schema["$defs"].values()) if "properties" in each)
    for record in records:
        yield f"### {record['title']}\n"
        if "description" in record:
            yield f"{record['description']}\n"
        keys = record["properties"]
        if plain := [f"`{key}`" for key in keys if "description" not in keys[key]]:
            yield f"- {', '.join(plain)}"
        yield from (f"- `{key}`: {keys[key]['description']}" for key in keys if "description" in keys[key])
        yield ""


def warnings():
    yield "| Code | Effect | On | Meaning |\n|---|---|---|---|"
    for code, (effect, affects, meaning) in sorted(CAVEATS.items()):
        quantities = "everything" if effect == "cannot_run" else ", ".join(affects)
        yield f"| `{code}` | {effect} | {quantities} | {meaning} |"
    yield ""


DOCS = Path(__file__).parent
PAGES = {DOCS / "commands.md": commands, DOCS / "api.md": api, DOCS / "warnings.md": warnings}


def current(page):
    head = page.read_text(encoding="utf-8").partition(MARK)[0]
    return "\n".join([f"{head}{MARK}\n", *PAGES[page]()])


def readme():
    """The README, with the real output of its first command."""
    text = (DOCS.parent / "README.md").read_text(encoding="utf-8")
    command = [
        sys.executable,
        "-m",
        *shlex.split(re.search(r"^npuscope fit .*", text, re.MULTILINE)[0], comments=True),
    ]
    with tempfile.TemporaryDirectory() as home:
        environment = os.environ | {"NPUSCOPE_HOME": home, "COLUMNS": "80", "PYTHONUTF8": "1"}
        output = subprocess.run(command, env=environment, capture_output=True, encoding="utf-8", check=True)
    return re.sub(r"(?<=```text\n).*?(?=```)", lambda _: output.stdout, text, count=1, flags=re.DOTALL)


if __name__ == "__main__":
    (DOCS / "profile.schema.json").write_text(profile_schema(), encoding="utf-8", newline="\n")
    (DOCS.parent / "README.md").write_text(readme(), encoding="utf-8", newline="\n")
    for page in PAGES:
        page.write_text(current(page), encoding="utf-8", newline="\n")

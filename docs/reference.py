"""Writes commands.md and api.md from the code, below the hand-written head of each."""

import inspect
import re
from pathlib import Path

import typer

import npuscope
from npuscope.cli.app import app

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


PAGES = {Path(__file__).with_name("commands.md"): commands, Path(__file__).with_name("api.md"): api}


def current(page):
    head = page.read_text(encoding="utf-8").partition(MARK)[0]
    return "\n".join([f"{head}{MARK}\n", *PAGES[page]()])


if __name__ == "__main__":
    for page in PAGES:
        page.write_text(current(page), encoding="utf-8", newline="\n")

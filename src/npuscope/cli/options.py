"""The arguments and flags that several commands share."""

from pathlib import Path
from typing import Annotated, Any

import typer

from npuscope import options
from npuscope.options import Option


def flag(option: Option, *more_names: str, panel: str | None = None) -> Any:
    """The flag of a shared option. The function that a command calls holds the value to its limits."""
    text = option.help
    if option.is_list:
        text += " Repeat it for several."
    elif option.parse or option is options.IMAGE:
        text += f" Such as {option.example}."
    name = f"{option.flag}/--no-{option.flag[2:]}" if option.default is True else option.flag
    metavar = option.metavar or "|".join(option.choices) or None
    return typer.Option(name, *more_names, metavar=metavar, help=text, rich_help_panel=panel)


Model = Annotated[str, typer.Argument(metavar="MODEL", help="A .tflite or .onnx file, or sample:NAME.")]
Run = Annotated[
    str,
    typer.Argument(metavar="RUN", help="A run's id, a unique prefix of it, its name, or a saved profile."),
]
Target = Annotated[str, flag(options.TARGET, "-t")]
Targets = Annotated[list[str] | None, flag(options.TARGETS, "-t")]
Engine = Annotated[str | None, flag(options.ENGINE)]
Threads = Annotated[int, flag(options.THREADS)]
Budget = Annotated[str | None, flag(options.BUDGET)]
Reserve = Annotated[str | None, flag(options.RESERVE)]
Clock = Annotated[str | None, flag(options.CLOCK)]
Sram = Annotated[str | None, flag(options.SRAM)]
Weights = Annotated[str, flag(options.WEIGHTS)]
Arena = Annotated[str, flag(options.ARENA)]
InputShapes = Annotated[list[str] | None, flag(options.INPUT_SHAPES)]
MaxArena = Annotated[str | None, flag(options.MAX_ARENA)]
MaxFlash = Annotated[str | None, flag(options.MAX_FLASH)]
Baseline = Annotated[str | None, flag(options.BASELINE)]
MaxRegression = Annotated[str | None, flag(options.MAX_REGRESSION)]
NoNewFallbacks = Annotated[bool, flag(options.NO_NEW_FALLBACKS)]
SameInterface = Annotated[bool, flag(options.SAME_INTERFACE)]
Signature = Annotated[
    str | None, typer.Option(metavar="NAME", help="Which of the model's signatures to take.")
]
Name = Annotated[str | None, flag(options.NAME)]
NoSave = Annotated[bool, typer.Option("--no-save", help="Keep the run out of the history.")]
Hub = Annotated[bool, typer.Option("--hub", help="Do the work on the hub of 'npuscope login'.")]
All = Annotated[bool, typer.Option("--all", help="Print every row and note, and not one screen of them.")]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON document.")]
Converted = Annotated[str | None, flag(options.CONVERTED)]
CompilerFlags = Annotated[
    str | None,
    typer.Option(metavar="FLAGS", help="Further flags for NXP's Neutron compiler, as one quoted string."),
]
NoVendorTools = Annotated[
    bool,
    typer.Option("--no-vendor-tools", help="Do not run NXP's Neutron compiler, even if it is installed."),
]
Html = Annotated[Path | None, typer.Option(metavar="FILE", help="Also write a web page.")]
Markdown = Annotated[Path | None, typer.Option(metavar="FILE", help="Also write Markdown.")]

_SET_UP = ("engine", "threads", "reserve", "clock", "sram", "weights", "arena", "signature", "converted")


def set_up(ctx: typer.Context) -> dict[str, Any]:
    """Those of a command's flags that set up the model and the chip, as the keywords of the API."""
    given = ctx.params
    keywords = {key: given[key] for key in _SET_UP if key in given}
    keywords |= {key: given[key] or () for key in ("input_shapes", "compiler_flags") if key in given}
    if "no_vendor_tools" in given:
        keywords["vendor_tools"] = not given["no_vendor_tools"]
    return keywords

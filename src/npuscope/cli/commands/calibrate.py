import os
from typing import Annotated

import typer

from npuscope.cli import options
from npuscope.cli.console import emit_answer, progress
from npuscope.reports.terminal.hints import Asked


def calibrate(
    runs: Annotated[
        list[str], typer.Argument(metavar="RUN...", help="Measured or imported runs on the chip.")
    ],
    target: options.Target,
    models: Annotated[
        list[str] | None,
        typer.Option(
            "--model", metavar="[RUN=]MODEL", help="A run's original model, if it was not saved with it."
        ),
    ] = None,
    name: Annotated[
        str | None, typer.Option(metavar="ID", help="The new target's id; CHIP-calibrated by default.")
    ] = None,
    no_save: Annotated[bool, typer.Option("--no-save", help="Show the errors, but save no target.")] = False,
    as_json: options.Json = False,
) -> None:
    """Refit a chip to your own measurements, and save it as a target."""
    from npuscope.api import calibrating
    from npuscope.reports.terminal.calibration import calibration_view

    with progress() as step:
        result = calibrating.calibrate(
            runs, target, models=models or (), name=name, save=not no_save, progress=step
        )
    # The history keeps a model's name, and not where it lies.
    named = [each.partition("=")[2] or each for each in models or ()] + [run.model for run in result.runs]
    model = next(filter(os.path.isfile, named), "sample:kws")
    emit_answer(result, calibration_view, Asked(model=model), as_json=as_json)

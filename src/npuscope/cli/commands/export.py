import sys
from pathlib import Path
from typing import Annotated

import typer

from npuscope.cli import options


def _print_schema(wanted: bool) -> None:
    if wanted:
        from npuscope.cli.console import write_out
        from npuscope.reports.json import profile_schema

        write_out(profile_schema().encode())
        raise typer.Exit


def export(
    run: options.Run,
    format_name: Annotated[
        str | None,
        typer.Option(
            "--format",
            "-f",
            metavar="FORMAT",
            help="json, csv, html, markdown, perfetto or model-explorer. By default the file's suffix tells.",
        ),
    ] = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FILE", help="Standard output by default.")
    ] = None,
    schema: Annotated[
        bool,
        typer.Option(
            "--schema", is_eager=True, callback=_print_schema, help="Print a profile's JSON Schema."
        ),
    ] = False,
) -> None:
    """Write a run as a report, a table or a trace."""
    from npuscope.api import exporting
    from npuscope.cli.console import print_note, write_out
    from npuscope.errors import InputError
    from npuscope.outputs import writing

    if output is not None and str(output) != "-":
        with writing(output) as write:
            write(output, exporting.export(run, format_name or exporting.format_for(output.name)))
        print_note(f"Wrote {output}")
        return
    format_name = (format_name or "json").lower()
    if format_name in ("html", "perfetto") and sys.stdout.isatty():
        raise InputError(f"The {format_name} format is not for reading in a terminal. Add -o FILE.")
    write_out(exporting.export(run, format_name))

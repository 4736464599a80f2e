from pathlib import Path
from typing import Annotated

import typer

from npuscope.cli.console import print_note


def probe(
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="FILE", help="A file or a folder.")
    ] = Path("npuscope-probe.pyz"),
) -> None:
    """Export the probe, to run by hand on a board that npuscope cannot reach."""
    from npuscope.api.devices import export_probe

    file = export_probe(output)
    print_note(
        f"Wrote {file}.\n"
        f"On the board: python3 {file.name} MODEL -o run.json\n"
        "Then here:    npuscope import run.json --model MODEL"
    )

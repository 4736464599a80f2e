from pathlib import Path
from typing import Annotated

import typer

from npuscope.cli.console import print_note
from npuscope.hub.settings import WorkerSettings

WorkerName = Annotated[
    str | None,
    typer.Option("--name", metavar="TEXT", help="The worker's name: unique, and the same after a restart."),
]
Simulations = Annotated[
    int | None,
    typer.Option(min=0, metavar="N", help="Simulations to run at once. One a core, up to 4, by default."),
]
DeviceFile = Annotated[
    Path | None, typer.Option(metavar="FILE", help="The boards to offer, if not those of 'npuscope devices'.")
]


def worker(name: WorkerName = None, simulations: Simulations = None, device_file: DeviceFile = None) -> None:
    """Offer this host's boards and cores to the hub that shares its database."""
    from npuscope.hub.server import work

    work(WorkerSettings(name, simulations, device_file), print_note)

from typing import Annotated

import typer

from npuscope.cli.commands.worker import DeviceFile, Simulations, WorkerName
from npuscope.cli.console import print_note
from npuscope.hub.settings import TIME_LIMIT_S, WORKER_TIMEOUT_S, HubSettings, WorkerSettings
from npuscope.units import parse_bytes


def serve(
    host: Annotated[
        str, typer.Option(metavar="ADDRESS", help="Where to listen. Any but loopback needs tokens.")
    ] = HubSettings.host,
    port: Annotated[
        int, typer.Option(min=0, max=65535, metavar="N", help="0 takes a free one.")
    ] = HubSettings.port,
    require_token: Annotated[
        bool, typer.Option("--require-token", help="Ask for tokens on loopback too, as behind a proxy.")
    ] = False,
    time_limit: Annotated[
        int, typer.Option(min=1, metavar="SECONDS", help="How long a job may run.")
    ] = TIME_LIMIT_S,
    worker_timeout: Annotated[
        int, typer.Option(min=5, metavar="SECONDS", help="How long a job waits for a silent worker or board.")
    ] = WORKER_TIMEOUT_S,
    max_upload: Annotated[
        str | None, typer.Option(metavar="SIZE", help="A lower limit for uploads, such as 50MiB.")
    ] = None,
    name: WorkerName = None,
    simulations: Simulations = None,
    device_file: DeviceFile = None,
) -> None:
    """Start the hub: pages, a REST API, and a worker with this machine as a device."""
    from npuscope.hub import server

    settings = HubSettings(
        host=host,
        port=port,
        require_token=require_token,
        max_upload_bytes=None if max_upload is None else parse_bytes(max_upload, "upload limit"),
        time_limit_s=time_limit,
        worker_timeout_s=worker_timeout,
        worker=WorkerSettings(name, simulations, device_file),
    )
    server.serve(settings, print_note)

from typing import Annotated

import typer

from npuscope.cli import options
from npuscope.cli.console import emit, progress


def doctor(
    device: Annotated[
        str | None, typer.Option("--device", "-d", metavar="DEVICE", help="A board; this machine by default.")
    ] = None,
    install_onnx: Annotated[
        bool,
        typer.Option("--install-onnx", help="First download the converter for .onnx files, about 600 MB."),
    ] = False,
    as_json: options.Json = False,
) -> None:
    """Say what is installed, and what each missing thing would add."""
    from npuscope.api import devices, models
    from npuscope.reports.terminal.devices import checkup_view

    with progress() as step:
        if install_onnx:
            models.install_onnx_converter(progress=step)
        checkup = devices.doctor(device, progress=step)
    emit(checkup, checkup_view, as_json=as_json)

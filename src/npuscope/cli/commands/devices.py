from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from npuscope.cli import options
from npuscope.cli.console import emit, print_error, print_note
from npuscope.cli.pairs import parse_pairs
from npuscope.errors import ToolError

if TYPE_CHECKING:
    from npuscope.results.devices import DeviceInfo

app = typer.Typer(add_completion=False)

DeviceName = Annotated[str, typer.Argument(metavar="NAME")]
DeviceFile = Annotated[
    Path | None, typer.Option("--file", metavar="FILE", help="Another device file, such as a worker's.")
]


@app.callback(invoke_without_command=True)
def devices(ctx: typer.Context, as_json: options.Json = False) -> None:
    """Keep boards under names, and see what each one is."""
    if ctx.invoked_subcommand is None:
        list_(as_json=as_json)
    elif as_json:
        ctx.default_map = {ctx.invoked_subcommand: {"as_json": True}}


@app.command("list")
def list_(file: DeviceFile = None, as_json: options.Json = False) -> None:
    """List the devices, as they were when last checked."""
    from npuscope.api.devices import list_devices

    _show(list_devices(device_file=file).devices, as_json)


@app.command()
def add(
    name: DeviceName,
    address: Annotated[
        str, typer.Argument(metavar="ADDRESS", help="USER@HOST, an SSH alias, serial:PORT or http://HOST.")
    ],
    target: Annotated[
        str | None,
        typer.Option("--target", "-t", metavar="CHIP", help="An MCU's chip. A Linux board names its own."),
    ] = None,
    ssh_config: Annotated[
        Path | None, typer.Option(metavar="FILE", help="In place of ~/.ssh/config.")
    ] = None,
    env: Annotated[
        list[str] | None, typer.Option(metavar="KEY=VALUE", help="A variable on the board.")
    ] = None,
    allow_flash_write: Annotated[
        bool, typer.Option("--allow-flash-write", help="Let large models overwrite this MCU's flash.")
    ] = False,
    check: Annotated[bool, typer.Option(help="Contact it, to detect its chip, backends and image.")] = True,
    replace: Annotated[bool, typer.Option("--replace", help="Replace a device of this name.")] = False,
    file: DeviceFile = None,
    as_json: options.Json = False,
) -> None:
    """Keep a board under a name."""
    from npuscope.api.devices import add_device

    device = add_device(
        name,
        address,
        target=target,
        ssh_config=ssh_config,
        env=parse_pairs(env, "--env"),
        allow_flash_write=allow_flash_write,
        check=check,
        replace=replace,
        device_file=file,
    )
    _show([device], as_json)


@app.command()
def remove(name: DeviceName, file: DeviceFile = None, as_json: options.Json = False) -> None:
    """Forget a board. Its runs stay in the history."""
    from npuscope.api.devices import remove_device

    device = remove_device(name, device_file=file)
    print_note(f"Removed {device.name}.")
    if as_json:
        _show([device], as_json)


@app.command()
def check(
    names: Annotated[list[str] | None, typer.Argument(metavar="[DEVICE]...", help="All, by default.")] = None,
    file: DeviceFile = None,
    as_json: options.Json = False,
) -> None:
    """Contact devices, and store each one's chip, backends and image. Exits with 3 if any is offline."""
    from npuscope.api.devices import refresh_devices

    found = refresh_devices(names or (), device_file=file).devices
    _show(found, as_json)
    errors = [device.error for device in found if device.error]
    for error in errors:
        print_error(error)
    if errors:
        raise typer.Exit(ToolError.exit_code)


def _show(found: list["DeviceInfo"], as_json: bool) -> None:
    from npuscope.reports.terminal.devices import devices_view
    from npuscope.results.devices import DeviceList

    emit(DeviceList(devices=found), devices_view, as_json=as_json)

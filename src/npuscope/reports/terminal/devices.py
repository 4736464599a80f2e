"""Devices, their checkups and their comparison, for the terminal."""

from rich.console import Group, RenderableType

from npuscope.profile import Profile
from npuscope.reports.tables import Column, Table
from npuscope.reports.terminal.parts import facts, section, table, text
from npuscope.reports.terminal.tables import table_view
from npuscope.reports.wording import engine_text
from npuscope.results.devices import Checkup, Comparison, DeviceInfo, DeviceList
from npuscope.units import UNKNOWN, format_bytes, format_ms

_STATES = {True: ("online", "pass"), False: ("offline", "fail"), None: ("not checked", "dim")}


def devices_view(listed: DeviceList) -> RenderableType:
    devices = listed.devices
    states = [_STATES[device.online] for device in devices]
    columns = [
        Column("Name", [device.name for device in devices], least=12),
        Column("Address", [device.address for device in devices], least=14),
        Column("Chip", [device.target or UNKNOWN for device in devices]),
        Column("Image", [_image(device) for device in devices], least=8),
        Column("Backends", [" ".join(device.backends) or UNKNOWN for device in devices]),
        Column("State", [word for word, _ in states], tones=[tone for _, tone in states]),
    ]
    return table_view(Table("", columns))


def checkup_view(checkup: Checkup) -> RenderableType:
    device = checkup.device
    image = _image(device) + (f" ({device.release})" if device.release else "")
    header = [
        ("Device", device.name),
        ("Chip", (device.target or UNKNOWN) + (f", on {device.board}" if device.board else "")),
        ("Image", image),
        ("Backends", ", ".join(device.backends)),
    ]
    parts: list[RenderableType] = [facts(header)]
    if present := [tool for tool in checkup.tools if tool.installed]:
        parts.append(section("Installed", facts((tool.name, tool.detail or "yes") for tool in present)))
    if missing := [tool for tool in checkup.tools if not tool.installed]:
        rows = table("Name", "Would add", "To get it", wrap=("Would add", "To get it"))
        for tool in missing:
            rows.add_row(text(tool.name, "yellow"), text(tool.adds), text(tool.next_step or ""))
        parts.append(section("Missing", rows))
    return Group(*parts)


def comparison_view(comparison: Comparison) -> RenderableType:
    runs = comparison.runs
    if not runs:
        return text("No device gave a result.")
    fastest_ms = min(filter(None, (run.latency.ms for run in runs)), default=None)
    columns = [
        Column("Device", [(run.device and run.device.name) or UNKNOWN for run in runs], least=10),
        Column("Chip", [run.target or UNKNOWN for run in runs]),
        Column("Engine", [_engine(run) for run in runs], least=8),
        Column("Mean", [format_ms(run.latency.ms) for run in runs], "number"),
        Column("p50", [format_ms(run.latency.p50_ms) for run in runs], "number"),
        Column("Ratio", [_ratio(run.latency.ms, fastest_ms) for run in runs], "number"),
    ]
    extras = [
        Column("p99", [format_ms(run.latency.p99_ms) for run in runs], "number"),
        Column("First", [format_ms(run.latency.first_ms) for run in runs], "number"),
        Column("Peak RSS", [format_bytes(run.memory.peak_rss_bytes) for run in runs], "number"),
        Column("Image", [(run.device and run.device.image) or UNKNOWN for run in runs], least=8),
        Column("Run", [run.id for run in runs]),
    ]
    if any(run.pipeline for run in runs):
        rates = [f"{run.pipeline.fps:.1f}" if run.pipeline and run.pipeline.fps else UNKNOWN for run in runs]
        columns.append(Column("Frames/s", rates, "number"))
    return Group(
        text(runs[0].model.name or "", "bold"),
        table_view(Table("", columns)),
        text(""),
        table_view(Table("", [columns[0], *extras])),
    )


def _image(device: DeviceInfo) -> str:
    return device.image or ("firmware" if device.kind in ("serial", "http") else UNKNOWN)


def _engine(run: Profile) -> str:
    fell_back = run.engine == "cpu" and run.fell_back
    return "CPU, fell back" if fell_back else engine_text(run.engine, run.accelerator)


def _ratio(ms: float | None, fastest_ms: float | None) -> str:
    return f"{ms / fastest_ms:.2f}x" if ms and fastest_ms else UNKNOWN

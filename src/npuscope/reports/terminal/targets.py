"""The list of chips."""

from rich.console import Group, RenderableType

from npuscope.reports.terminal.parts import table, text
from npuscope.reports.wording import DERIVED_NOTE
from npuscope.results.targets import EngineInfo, TargetList
from npuscope.units import format_bytes


def targets_view(result: TargetList) -> RenderableType:
    rows = table(
        "Target", "Chip", "CPU", "NPU, GPU", "RAM", "Flash", right=("RAM", "Flash"), wrap=("Chip", "NPU, GPU")
    )
    for target in result.targets:
        cpu = next(engine for engine in target.engines if engine.engine == "cpu")
        rows.add_row(
            target.id,
            target.name,
            f"{target.cores}x {_name(cpu).removeprefix('Cortex-')} {cpu.clock_hz / 1e6:.0f} MHz",
            ", ".join(_name(engine) for engine in target.engines if engine is not cpu),
            format_bytes(target.ram_bytes),
            format_bytes(target.flash_bytes) if target.flash_bytes else "",
        )
    return Group(rows, text(""), text(DERIVED_NOTE, "dim"))


def _name(engine: EngineInfo) -> str:
    return engine.name if engine.measured_models else f"{engine.name}*"

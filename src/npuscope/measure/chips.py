"""The part of the chip files that the probe needs: delegates and DDR counters."""

from npuscope.probe.chips import STATED, Chip, Chips
from npuscope.targets.catalog import all_targets
from npuscope.targets.schema import Target


def known_chips(stated: Target | None = None) -> Chips:
    chips = {entry: _chip(target) for target in reversed(all_targets()) for entry in target.compatible}
    return chips | {STATED: _chip(stated)} if stated else chips


def _chip(target: Target) -> Chip:
    engines = {unit: engine for unit, engine in (("npu", target.npu), ("gpu", target.gpu)) if engine}
    counters = {"read": target.memory.read_counters, "write": target.memory.write_counters}
    return Chip(
        accelerators={unit: engine.family for unit, engine in engines.items()},
        libraries={each.family: each.delegate for each in reversed(engines.values()) if each.delegate},
        ddr_events={side: {each.event: each.bytes for each in listed} for side, listed in counters.items()},
    )

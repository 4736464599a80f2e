"""The chips that npuscope knows."""

from npuscope.profile import Unit
from npuscope.results.targets import EngineInfo, TargetInfo, TargetList
from npuscope.targets.catalog import all_targets, get_target
from npuscope.targets.schema import Target


def list_targets() -> TargetList:
    """Every chip, the user's own included, smallest first."""
    return TargetList(targets=[_info(target) for target in all_targets()])


def resolve_target(name: str) -> TargetInfo:
    """The chip with this id, name or board name."""
    return _info(get_target(name))


def resolve_engine(target: str, engine: str | None) -> Unit:
    """The engine that an estimate on this chip would use."""
    return get_target(target).resolve_engine(engine)


def _info(target: Target) -> TargetInfo:
    engines = [
        EngineInfo(
            engine=unit,
            name=engine.name,
            clock_hz=engine.clock_hz,
            measured_models=engine.evidence.models,
            range_factor=engine.evidence.range_factor,
        )
        for unit, engine in target.engines.items()
    ]
    return TargetInfo(
        id=target.id,
        name=target.name,
        kind=target.kind,
        rank=target.rank,
        aliases=list(target.aliases),
        cores=target.cpu.cores,
        engines=engines,
        ram_bytes=target.memory.ram_bytes,
        flash_bytes=target.memory.flash_bytes,
        source=target.source,
    )

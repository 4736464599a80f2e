"""Gives each model an engine of a chip, and finds room for them all."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from npuscope.analysis import judge
from npuscope.analysis.workload.file import Entry, Workload
from npuscope.estimators.memory import against_limits, weights_in_ram
from npuscope.estimators.options import Options
from npuscope.estimators.run import estimate_graph
from npuscope.estimators.scenario import Scenario, prepare
from npuscope.estimators.tflite_micro.kernels import resolver_bytes
from npuscope.graph.model import Graph
from npuscope.profile import Memory, Notice, Profile, Unit
from npuscope.progress import Progress
from npuscope.results.fit import BEST_FIRST
from npuscope.results.workload import Arenas
from npuscope.targets.schema import Target


@dataclass(frozen=True)
class Member:
    """An entry of the workload, with its files loaded."""

    name: str
    entry: Entry
    graph: Graph
    converted: dict[str, Graph]

    @property
    def deadline_ms(self) -> float:
        return self.entry.budget or 1e3 / self.entry.rate


@dataclass(frozen=True)
class Estimate:
    """A member on the engine that it was given."""

    member: Member
    scenario: Scenario
    profile: Profile

    @property
    def shipped_bytes(self) -> int:
        memory = self.profile.memory
        return (memory.flash_bytes or self.member.graph.size_bytes) - (memory.code_bytes or 0)

    @property
    def uses_npu(self) -> bool:
        return self.profile.engine == "npu"

    @property
    def has_weights_in_ram(self) -> bool:
        return self.scenario.target.kind == "mcu" and self.uses_npu and not self.scenario.weights_in_flash


@dataclass
class Layout:
    estimates: list[Estimate]
    arenas: Arenas
    separate_bytes: int
    shared_bytes: int | None
    ram_bytes: int
    runnable: bool | None
    memory: Memory
    warnings: list[Notice]
    """The models' own, by name, and those of their memory together."""


def lay_out(
    workload: Workload, members: Sequence[Member], target: Target, options: Options, progress: Progress
) -> Layout:
    """The first way to place the models that leaves room, or else the best."""

    def estimated(options: Options) -> list[Estimate]:
        return [_on_best_engine(member, target, options, progress) for member in members]

    def best(estimates: list[Estimate]) -> Layout:
        # Where nothing fits, the smaller need is the one to show.
        return min(
            _layouts(workload, estimates),
            key=lambda each: (_badness(each), 0 if each.memory.fits else each.ram_bytes),
        )

    memory = target.memory
    if workload.sdram and target.kind == "mcu" and memory.external_ram_bytes:
        return best(estimated(replace(options, arena="sdram")))
    layout = best(estimates := estimated(options))
    # Each model alone takes the fastest memory that holds it, which need not hold them all.
    if memory.tcm_bytes and layout.ram_bytes + estimates[0].scenario.application_bytes > memory.tcm_bytes:
        return best(estimated(replace(options, arena="ram")))
    if _badness(layout) and any(each.has_weights_in_ram for each in estimates):
        return min(layout, best(estimated(replace(options, weights="flash"))), key=_badness)
    return layout


def _badness(placed: judge.Placed) -> int:
    return BEST_FIRST.index(judge.room(placed).verdict)


def _on_best_engine(member: Member, target: Target, options: Options, progress: Progress) -> Estimate:
    """Of the engines that hold the model, the one whose range ends soonest, since the others wait for it."""
    entry, converted = member.entry, member.converted.get(target.id)
    engines: list[Unit] = list(target.engines)
    if converted or entry.engine in engines:
        engines = [entry.engine or "npu"]
    estimates = []
    for engine in engines:
        threads = min(entry.threads or target.cpu.cores, target.cpu.cores) if engine == "cpu" else 1
        own = replace(options, engine=engine, threads=threads)
        own = own if engine == "npu" else replace(own, weights="auto")
        profile = estimate_graph(member.graph, target, own, progress, converted)
        estimates.append(Estimate(member, prepare(member.graph, target, own), profile))

    def merit(estimate: Estimate) -> tuple[bool, int, bool, float]:
        latency, verdict = estimate.profile.latency, judge.judge(estimate.profile, member.deadline_ms).verdict
        ms = latency.high_ms or latency.lower_bound_ms or 0
        return bool(judge.blocked(estimate.profile)), BEST_FIRST.index(verdict), latency.ms is None, ms

    return min(estimates, key=merit)


def _layouts(workload: Workload, estimates: list[Estimate]) -> Iterator[Layout]:
    scenario, memories = estimates[0].scenario, [estimate.profile.memory for estimate in estimates]
    target, models_bytes = scenario.target, sum(estimate.shipped_bytes for estimate in estimates)
    separate_bytes, shared_bytes = sum(each.arena_bytes or 0 for each in memories), None
    together = Memory(
        weights_bytes=sum(each.weights_bytes or 0 for each in memories),
        flash_bytes=models_bytes,
        ram_limit_bytes=scenario.ram_limit_bytes,
        flash_limit_bytes=target.memory.flash_bytes,
    )
    beside_bytes = models_bytes  # Linux maps each model into RAM
    if target.kind == "mcu":
        scratch = [each.scratch_bytes or 0 for each in memories]
        shared_bytes = separate_bytes - sum(scratch) + max(scratch)
        together.kernels = sorted({op for each in memories for op in each.kernels})
        driver_bytes = target.npu.code_bytes if target.npu and any(each.uses_npu for each in estimates) else 0
        together.code_bytes = resolver_bytes(together.kernels, {}) + driver_bytes
        together.flash_bytes = together.code_bytes + models_bytes
        beside_bytes = _weights_in_ram_bytes(estimates)
    runnables = [estimate.profile.runnable for estimate in estimates]
    choices: dict[Arenas, int | None] = {"separate": separate_bytes, "shared": shared_bytes}
    for arenas, arena_bytes in choices.items():
        if arena_bytes is None or (shared_bytes is not None and workload.arenas not in ("auto", arenas)):
            continue
        ram_bytes = arena_bytes + beside_bytes
        subject = "workload, with one shared arena," if arenas == "shared" else "workload"
        fits, warnings = against_limits(scenario, {subject: ram_bytes}, together.flash_bytes or 0, "workload")
        yield Layout(
            estimates,
            arenas,
            separate_bytes,
            shared_bytes,
            ram_bytes,
            runnable=False if False in runnables else None if None in runnables else True,
            memory=together.model_copy(update={"arena_bytes": arena_bytes, "fits": fits}),
            warnings=[*(each for estimate in estimates for each in _carried(estimate)), *warnings],
        )


def _weights_in_ram_bytes(estimates: list[Estimate]) -> int:
    """Models whose weights stay in flash all use one buffer."""
    buffers = (weights_in_ram(each.scenario, 0, uses_npu=each.uses_npu).values() for each in estimates)
    return max(map(sum, buffers)) + sum(each.shipped_bytes for each in estimates if each.has_weights_in_ram)


def _carried(estimate: Estimate) -> Iterator[Notice]:
    """How one model fills the chip is said again of them all."""
    for warning in estimate.profile.warnings:
        if warning.effect != "note" or warning.affects != ["memory"]:
            yield warning.model_copy(update={"message": f"{estimate.member.name}: {warning.message}"})

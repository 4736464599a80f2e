"""Which chips hold a model, and which of them meet a budget."""

from npuscope.analysis.judge import judge, obstacles
from npuscope.estimators.options import Options
from npuscope.estimators.run import estimate_graph
from npuscope.graph.model import Graph
from npuscope.profile import Profile
from npuscope.progress import Progress, quiet
from npuscope.results.fit import ChipFit, Fit, Verdict
from npuscope.targets.schema import Target

_BEST_FIRST: tuple[Verdict, ...] = ("pass", "close", "unknown", "fail")


def fit_chips(
    graph: Graph,
    targets: list[Target],
    budget_ms: float | None,
    reserve_bytes: int | None = None,
    *,
    vendor_tools: bool = True,
    progress: Progress = quiet,
) -> Fit:
    rows = []
    for target in targets:
        candidates = []
        for engine in target.engines:
            threads = target.cpu.cores if engine == "cpu" else 1
            options = Options(engine, threads, reserve_bytes, vendor_tools=vendor_tools)
            profile = estimate_graph(graph, target, options, progress)
            candidates.append(_row(profile, target, threads, budget_ms))
        rows.append(_best(candidates))
    return Fit(
        model=graph.info,
        budget_ms=budget_ms,
        reserve_bytes=reserve_bytes or 0,
        targets=rows,
        smallest=next((row.target for row in rows if row.verdict == "pass"), None),
        warnings=list(graph.warnings),
    )


def _best(candidates: list[ChipFit]) -> ChipFit:
    """The engine with the best verdict, and of those the fastest that holds the model."""

    def merit(row: ChipFit) -> tuple[int, bool, bool, bool, float]:
        ms = row.latency.ms or row.latency.lower_bound_ms or 0.0
        rank = _BEST_FIRST.index(row.verdict)
        return rank, row.runnable is False, not row.memory.fits, row.latency.ms is None, ms

    best = min(candidates, key=merit)
    if best.engine == "cpu":
        # Keep the reason why an accelerator is of no use, when the CPU on all cores wins for that reason.
        idle = [warning for row in candidates for warning in row.warnings]
        reasons = [each for each in idle if each.effect == "note" and "layers" in each.affects]
        best.warnings[:0] = [each for each in reasons if each not in best.warnings][:1]
    return best


def _row(profile: Profile, target: Target, threads: int, budget_ms: float | None) -> ChipFit:
    verdict, reason, _ = judge(profile, budget_ms)
    engine = profile.engine or "cpu"
    return ChipFit(
        target=target.id,
        name=target.name,
        engine=engine,
        accelerator=profile.accelerator,
        threads=threads,
        runnable=profile.runnable,
        derived=not target.engines[engine].evidence.models,
        latency=profile.latency,
        memory=profile.memory,
        fallbacks=sum(len(node.operators) or 1 for node in profile.fallbacks),
        verdict=verdict,
        reason=reason,
        obstacles=obstacles(profile.warnings),
        warnings=profile.warnings,
    )

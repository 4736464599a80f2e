"""Which chips hold a model, and which of them meet a budget."""

from npuscope.estimators.options import Options
from npuscope.estimators.run import estimate_graph
from npuscope.graph.model import Graph
from npuscope.profile import Profile
from npuscope.progress import Progress, quiet
from npuscope.results.fit import ChipFit, Fit, Verdict
from npuscope.targets.schema import Target
from npuscope.units import format_ms

_MEMORY_CODES = ("ram_exceeded", "flash_exceeded")


def fit_chips(
    graph: Graph,
    targets: list[Target],
    budget_ms: float | None,
    reserve_bytes: int = 0,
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
        reserve_bytes=reserve_bytes,
        targets=rows,
        smallest=next((row.target for row in rows if row.verdict == "pass"), None),
        warnings=list(graph.warnings),
    )


def _best(candidates: list[ChipFit]) -> ChipFit:
    """The fastest engine, unless it does not pass and another does."""

    def merit(row: ChipFit) -> tuple[bool, bool, bool, float]:
        ms = row.latency.ms or row.latency.lower_bound_ms or 0.0
        return row.verdict != "pass", not row.memory.fits, row.latency.ms is None, ms

    best = min(candidates, key=merit)
    # Keep the reason why the NPU is of no use, when the CPU on all cores wins for that reason.
    idle_npu = [warning for row in candidates for warning in row.warnings if warning.code == "float_model"]
    if idle_npu and idle_npu[0] not in best.warnings:
        best.warnings.insert(0, idle_npu[0])
    return best


def _row(profile: Profile, target: Target, threads: int, budget_ms: float | None) -> ChipFit:
    verdict, reason = judge(profile, budget_ms)
    return ChipFit(
        target=target.id,
        name=target.name,
        engine=profile.engine or "cpu",
        accelerator=profile.accelerator,
        threads=threads,
        latency=profile.latency,
        memory=profile.memory,
        fallbacks=sum(len(node.operators) or 1 for node in profile.fallbacks),
        verdict=verdict,
        reason=reason,
        warnings=profile.warnings,
    )


def judge(profile: Profile, budget_ms: float | None) -> tuple[Verdict, str]:
    """An estimate's verdict, and the reason for it."""
    latency = profile.latency
    if not profile.memory.fits:
        return "fail", " ".join(
            warning.message for warning in profile.warnings if warning.code in _MEMORY_CODES
        )
    if budget_ms is None:
        return "pass", "It fits in memory."
    if latency.low_ms is None or latency.high_ms is None:
        if (latency.lower_bound_ms or 0) > budget_ms:
            return "fail", f"The known part alone takes {format_ms(latency.lower_bound_ms)}."
        return "unknown", "The cost of some operators is unknown."
    if latency.high_ms <= budget_ms:
        return "pass", "It fits, and the whole range is inside the budget."
    if latency.low_ms <= budget_ms:
        return "close", "The budget lies within the range. Measure it on a board."
    return "fail", "The whole range is over the budget."

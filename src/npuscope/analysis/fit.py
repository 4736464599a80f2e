"""Which chips hold a model, and which of them meet a budget."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace

from npuscope.analysis.judge import judge, obstacles
from npuscope.estimators.options import Options
from npuscope.estimators.run import estimate_compiled, estimate_graph, runs_compiler
from npuscope.estimators.scenario import how_to_estimate
from npuscope.graph.compiled import compiler_text
from npuscope.graph.model import Graph
from npuscope.options import worded
from npuscope.profile import Notice, Profile, Unit
from npuscope.progress import Progress, quiet
from npuscope.results.fit import BEST_FIRST, ChipFit, Fit, Outlook
from npuscope.targets.schema import Target
from npuscope.units import format_estimate

# From here a compile takes long enough to be worth avoiding.
_LARGE_MODEL_BYTES = 16 << 20
# No compiler is taken to gain this much on the low end of our range, or on our sizes.
_COMPILERS_REACH = 2.0


@dataclass(frozen=True)
class _Question:
    graph: Graph
    budget_ms: float | None
    reserve_bytes: int | None
    vendor_tools: bool

    def options(self, target: Target, engine: Unit) -> Options:
        threads = target.cpu.cores if engine == "cpu" else 1
        return Options(engine, threads, self.reserve_bytes, vendor_tools=self.vendor_tools)

    def needs_compiler(self, target: Target) -> bool:
        return "npu" in target.engines and runs_compiler(self.graph, target, self.options(target, "npu"))


def fit_chips(
    graph: Graph,
    targets: list[Target],
    budget_ms: float | None,
    reserve_bytes: int | None = None,
    *,
    vendor_tools: bool = True,
    progress: Progress = quiet,
    on_row: Callable[[ChipFit], None] | None = None,
) -> Fit:
    """`on_row` gets each chip's row when it is ready, perhaps on another thread."""
    question = _Question(graph, budget_ms, reserve_bytes, vendor_tools)

    def row_of(target: Target, progress: Progress) -> ChipFit:
        row = _chip_row(question, target, progress)
        if on_row:
            on_row(row)
        return row

    rows = _beside_the_compilers(question, targets, row_of, progress)
    warnings = list(graph.warnings)
    if graph.compilation:
        message = (
            f"{graph.name} is already compiled by {compiler_text(graph)}. It runs only on that NPU, and shows "
            f"its sizes but not its time. {how_to_estimate(graph)}"
        )
        warnings.append(Notice(code="converted_file", message=message))
    return Fit(
        model=graph.info,
        budget_ms=budget_ms,
        reserve_bytes=reserve_bytes or 0,
        targets=rows,
        smallest=next((row.target for row in rows if row.verdict == "pass"), None),
        smallest_optimized=next(
            (row.target for row in rows if (row.optimized or row).verdict == "pass"), None
        ),
        warnings=warnings,
    )


def _beside_the_compilers(
    question: _Question,
    targets: list[Target],
    row_of: Callable[[Target, Progress], ChipFit],
    progress: Progress,
) -> list[ChipFit]:
    """The compilers run first, and on this thread, where Ctrl-C reaches them. Once one has started, a second
    thread takes the chips that need none.
    """
    compiled = [target for target in targets if question.needs_compiler(target)]
    others = [target for target in targets if target not in compiled]
    pool, beside = ThreadPoolExecutor(1), dict[str, Future[ChipFit]]()

    def on_compile(step: str) -> None:
        progress(step)
        if not beside:
            beside.update((target.id, pool.submit(row_of, target, quiet)) for target in others)

    try:
        rows = {target.id: row_of(target, on_compile) for target in compiled}
        rows |= {each.id: beside[each.id].result() if beside else row_of(each, progress) for each in others}
    finally:
        pool.shutdown(cancel_futures=True)
    return [rows[target.id] for target in targets]


def _chip_row(question: _Question, target: Target, progress: Progress) -> ChipFit:
    graph = question.graph
    if graph.compilation:
        profile = estimate_compiled(graph, target, Options(reserve_bytes=question.reserve_bytes))
        return _row(profile, target, 1, question.budget_ms)
    is_slow = graph.weights_bytes >= _LARGE_MODEL_BYTES and question.needs_compiler(target)
    if is_slow and (row := _without_compiler(question, target)):
        return row
    return _best(
        [_engine_row(question, target, question.options(target, each), progress) for each in target.engines]
    )


def _engine_row(question: _Question, target: Target, options: Options, progress: Progress = quiet) -> ChipFit:
    graph = question.graph
    profile = estimate_graph(graph, target, options, progress)
    from npuscope.analysis.advice.plan import outlook  # only now, so that a compiler starts sooner

    row = _row(profile, target, options.threads, question.budget_ms)
    ahead = replace(options, compile=False) if graph.weights_bytes >= _LARGE_MODEL_BYTES else options
    row.optimized = outlook(graph, target, ahead, profile, question.budget_ms)
    return row


def _without_compiler(question: _Question, target: Target) -> ChipFit | None:
    """The chip's row, if no result of its NPU's compiler could change the verdict."""
    options = (replace(question.options(target, engine), compile=False) for engine in target.engines)
    npu, *others = (_engine_row(question, target, each) for each in options)
    if _is_hopeless(npu, question.budget_ms):
        row, cause = _best([npu, *others]), "its NPU is far from passing"
    elif (row := _best(others)).verdict == "pass":
        cause = f"its {row.engine.upper()} passes. Its NPU may take about {format_estimate(npu.latency.ms)}"
    else:
        return None
    message = f"This large model was not compiled for the chip, since {cause}. " + worded(
        "'npuscope estimate' compiles it.", "A simulation compiles it."
    )
    row.warnings.append(Notice(code="compiler_skipped", message=message))
    return row


def _is_hopeless(row: ChipFit, budget_ms: float | None) -> bool:
    memory = row.memory
    needs = (
        (row.latency.low_ms or row.latency.lower_bound_ms, budget_ms),
        (memory.arena_bytes, memory.ram_limit_bytes),
        (memory.weights_bytes, memory.flash_limit_bytes),
    )
    is_far = any(need and limit is not None and need > _COMPILERS_REACH * limit for need, limit in needs)
    return is_far and row.verdict == "fail"


def _best(candidates: list[ChipFit]) -> ChipFit:
    """The engine with the best verdict, and of those the fastest that holds the model."""
    best = min(candidates, key=_merit)
    # The changes may favour another engine, as they do the NPU for a float model.
    ahead = min((row.optimized for row in candidates if row.optimized), key=_merit, default=None)
    best.optimized = ahead if ahead and _merit(ahead) < _merit(best) else None
    if best.engine == "cpu":
        # Keep the reason why an accelerator is of no use, when the CPU on all cores wins for that reason.
        idle = [warning for row in candidates for warning in row.warnings]
        reasons = [each for each in idle if each.effect == "note" and "layers" in each.affects]
        best.warnings[:0] = [each for each in reasons if each not in best.warnings][:1]
    return best


def _merit(row: ChipFit | Outlook) -> tuple[int, bool, bool, bool, float]:
    ms = row.latency.ms or row.latency.lower_bound_ms or 0.0
    rank = BEST_FIRST.index(row.verdict)
    return rank, row.runnable is False, not row.memory.fits, row.latency.ms is None, ms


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

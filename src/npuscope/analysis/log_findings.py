"""What an imported log shows beyond its layers: what a delegate left on the CPU, and a time far from the estimate."""

from collections.abc import Iterator

from npuscope.analysis.bottlenecks import bottleneck_findings
from npuscope.errors import NpuscopeError
from npuscope.graph.model import Graph
from npuscope.graph.schema import OPERATOR_NAMES
from npuscope.importers.delegation import Delegation
from npuscope.importers.reading import Reading
from npuscope.options import CLOCK
from npuscope.profile import Finding, Profile
from npuscope.targets.schema import Target
from npuscope.units import format_estimate

# Well beyond the range of an estimate.
_FAR = 10
_LISTED = 5
_CAUSES_ON_AN_ACCELERATOR = (
    "float or int16 layers; operators that the driver runs in software or on the GPU (check USE_GPU_INFERENCE); "
    "its compilation of the graph, or its profiling, inside the timed runs; and a busy or throttled board"
)
_CAUSES_ON_LINUX = (
    "a runtime built without XNNPACK or optimisation; fewer threads; and a busy or throttled board"
)
_CAUSES_ON_AN_MCU = (
    "reference kernels in place of CMSIS-NN; a debug build; caches that are off; data in external memory; "
    "and a clock that is not the rate of the ticks"
)


def add_log_findings(reading: Reading, graph: Graph | None, target: Target | None) -> None:
    profile = reading.profile
    if graph and target:
        _compare_with_estimate(reading, graph, target)
    if reading.delegation and profile.engine != "cpu":
        profile.findings += _left_on_cpu(profile, reading.delegation)
    if profile.findings:  # a run with none gets the usual ones when it is finished
        profile.findings += bottleneck_findings(profile, target)


def _left_on_cpu(profile: Profile, delegation: Delegation) -> Iterator[Finding]:
    has_times = any(node.ms for node in profile.fallbacks)
    step = "" if has_times else " benchmark_model --enable_op_profiling=true shows what that costs."
    names = [OPERATOR_NAMES.get(code, f"builtin {code}") for code in delegation.refused_codes]
    if "CUSTOM" in names:
        names.remove("CUSTOM")
        message = (
            "A custom operator stayed on the CPU ('Fallback unsupported op 32'). In a detector that is the "
            f"post-processing, which no delegate takes.{step}"
        )
        yield Finding(code="custom_on_cpu", message=message)
    if names:
        message = (
            f"The delegate has no {', '.join(names[:_LISTED])}, so those layers stayed on the CPU.{step}"
        )
        yield Finding(code="left_on_cpu", message=message)
    # One delegated node can be nearly all of a model, so times say more than counts.
    if has_times or delegation.refused_codes:
        return
    taken, total = delegation.delegated_nodes, delegation.total_nodes
    if taken and total and taken < total:
        partitions = delegation.partitions or 0
        parts = f", and the rest ran in {partitions} partitions" if partitions > 1 else ""
        message = f"{total - taken} of {total} nodes stayed on the CPU{parts}.{step}"
        yield Finding(code="left_on_cpu", message=message)
    elif delegation.extent == "partial":
        yield Finding(code="left_on_cpu", message=f"Part of the model stayed on the CPU.{step}")


def _compare_with_estimate(reading: Reading, graph: Graph, target: Target) -> None:
    profile = reading.profile
    measured_ms, estimated_ms = profile.latency.ms, _estimate_ms(reading, graph, target)
    if not measured_ms or not estimated_ms:
        return
    estimate = f"the estimate of {format_estimate(estimated_ms)}"
    if measured_ms > estimated_ms * _FAR:
        if target.kind == "mcu":
            causes = _CAUSES_ON_AN_MCU
        else:
            causes = _CAUSES_ON_LINUX if profile.engine == "cpu" else _CAUSES_ON_AN_ACCELERATOR
        ratio = _rough(measured_ms / estimated_ms)
        message = f"The run took about {ratio} times {estimate}. The usual causes: {causes}."
        profile.findings.append(Finding(code="slower_than_estimate", message=message))
    elif measured_ms * _FAR < estimated_ms and profile.latency.cycles and profile.type == "mcu":
        profile.warn(
            "coarse_ticks",
            f"The time is about {_rough(estimated_ms / measured_ms)} times shorter than {estimate}, so a tick may "
            f"be many cycles. {CLOCK} is the rate of the ticks, not of the core.",
        )


def _estimate_ms(reading: Reading, graph: Graph, target: Target) -> float | None:
    """A quick one, with no compiler, on the engine that ran."""
    profile = reading.profile
    if not profile.latency.ms or profile.engine is None or (profile.type == "mcu" and target.kind != "mcu"):
        return None
    from npuscope.estimators.options import Options
    from npuscope.estimators.run import estimate_graph

    options = Options(engine=profile.engine, threads=reading.threads, compile=False)
    try:
        return estimate_graph(graph, target, options).latency.ms
    except NpuscopeError:
        return None


def _rough(ratio: float) -> str:
    return f"{float(f'{ratio:.1g}'):,.0f}"

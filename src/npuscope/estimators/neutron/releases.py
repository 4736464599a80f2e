"""What another release of NXP's converter would do with a model whose placement is only assumed."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field

from npuscope.estimators.cost import Prices
from npuscope.estimators.neutron.support import Reasons, fewest_fallbacks, most_fallbacks
from npuscope.estimators.runnable import cpu_problem
from npuscope.estimators.scenario import Scenario
from npuscope.estimators.schedule import Schedule, neutron_schedule
from npuscope.graph.model import Operator
from npuscope.graph.operators import VIEWS
from npuscope.options import worded
from npuscope.profile import Notice
from npuscope.targets.schema import Accelerator
from npuscope.units import format_bytes, format_estimate

# For the i.MX 95, eIQ Toolkit 1.16 converted MobileNet v2 at 224 pixels, whose largest tensor is just under this.
# At 320 it left three quarters on the CPU, for no stated reason (community.toradex.com, topic 29531).
_PROVEN_TENSOR_BYTES = 1280 << 10
_PROVEN_PIXELS = 240 * 240
_KINDS_NAMED = 5
_NOTED_SHARE = 0.1


@dataclass
class OtherReleases:
    totals_ms: list[float] = field(default_factory=list)
    """The time with each other placement, which the range must cover."""
    notices: list[Notice] = field(default_factory=list)
    may_fall_back: set[Operator] = field(default_factory=set)
    may_not_run: bool = False


def other_releases(scenario: Scenario, plan: Schedule) -> OtherReleases:
    found, npu = OtherReleases(), scenario.accelerator
    if npu is None or not plan.is_release_assumed:
        return found
    if npu.release:
        message = (
            f"Which operators run on the {npu.name} is modelled on release {npu.release} of NXP's converter."
        )
        found.notices.append(Notice(code="release_assumed", message=message))
    main, assumed = scenario.graph.main, [step.fallback_reason for step in plan.steps]
    most = most_fallbacks(main, npu, assumed)
    lost = [each for each in main.operators if most[each.index] and not assumed[each.index]]
    found.may_fall_back = set(lost)
    problems = {each: cpu_problem(each, scenario.graph, scenario.target) for each in lost}
    if refused := {operator: problem for operator, problem in problems.items() if problem}:
        message = (
            f"The model runs only if your converter puts {_kinds(refused)} on the {npu.name}, which not every "
            f"release does. On the CPU, {next(iter(refused.values())).cause}. {_how_to_settle()}"
        )
        found.notices.append(Notice(code="depends_on_release", message=message))
        found.may_not_run = True
    if scenario.options.converters != "assumed":
        _add_placements(
            found, scenario, npu, plan, {"CPU": most, "NPU": fewest_fallbacks(main, npu, assumed)}
        )
        _add_size_limit(found, scenario, npu, plan)
    return found


def _add_placements(
    found: OtherReleases, scenario: Scenario, npu: Accelerator, plan: Schedule, placements: dict[str, Reasons]
) -> None:
    """`placements` are named by the unit to which they move operators."""
    sentences, assumed_ms = [], Prices(scenario.target).total_ms(plan.steps)
    for unit, reasons in placements.items():
        pairs = zip(scenario.graph.main.operators, plan.steps, reasons, strict=True)
        moved = [operator for operator, step, reason in pairs if bool(reason) != (step.unit == "cpu")]
        if moved and (ms := _total_ms(scenario, npu, reasons)):
            found.totals_ms.append(ms)
            if abs(ms - assumed_ms) > _NOTED_SHARE * assumed_ms:
                sentences.append(f"With {_kinds(moved)} on the {unit}, expect about {format_estimate(ms)}.")
    if sentences:
        message = " ".join(
            ["NXP's converters and its table of operators disagree.", *sentences, _how_to_settle()]
        )
        found.notices.append(Notice(code="placement_disputed", message=message))


def _add_size_limit(found: OtherReleases, scenario: Scenario, npu: Accelerator, plan: Schedule) -> None:
    """Later releases took the large plain convolutions of YOLOv8. None is known to take large depthwise layers."""
    on_npu = [step.operator for step in plan.steps if step.operator and step.unit == "npu"]
    if not npu.sram_bytes or not _is_large(on_npu):
        return
    ms = _total_ms(scenario, npu, ["it is too large"] * len(plan.steps))
    depthwise = [operator for operator in on_npu if operator.op == "DEPTHWISE_CONV_2D"]
    message = (
        f"This model's tensors, of up to {format_bytes(_largest_bytes(on_npu))}, may cross a converter's limit. "
        "That of eIQ Toolkit 1.16 took MobileNet v2 at 224 pixels, and at 320 left most of it on the CPU."
    )
    if ms and (scenario.options.converters == "oldest" or _largest_bytes(depthwise) > _PROVEN_TENSOR_BYTES):
        found.totals_ms.append(ms)
        message += f" The range reaches the CPU's time, about {format_estimate(ms)}."
    else:
        message += " Later releases took larger models, so the range leaves that out."
    found.notices.append(Notice(code="converter_limit", message=f"{message} {_how_to_settle()}"))


def _largest_bytes(operators: Iterable[Operator]) -> int:
    return max(
        (tensor.size_bytes for each in operators for tensor in each.data_inputs + each.outputs), default=0
    )


def _is_large(operators: Collection[Operator]) -> bool:
    images = (tensor.shape for each in operators for tensor in each.data_inputs if len(tensor.shape) == 4)
    pixels = max((height * width for _, height, width, _ in images), default=0)
    return pixels > _PROVEN_PIXELS or _largest_bytes(operators) > _PROVEN_TENSOR_BYTES


def _total_ms(scenario: Scenario, npu: Accelerator, reasons: Reasons) -> float | None:
    steps = neutron_schedule(scenario, npu, reasons).steps
    return None if any(step.unknown for step in steps) else Prices(scenario.target).total_ms(steps)


def _kinds(operators: Iterable[Operator]) -> str:
    """Reshapes only follow their neighbours, so they are named last."""
    kinds = sorted(dict.fromkeys(operator.op for operator in operators), key=lambda op: op in VIEWS)
    return ", ".join(kinds[:_KINDS_NAMED]) + " and others" * (len(kinds) > _KINDS_NAMED)


def _how_to_settle() -> str:
    step = worded("give the result to 'estimate --converted'", "see what the converter leaves")
    return f"To settle it, convert the model and {step}."

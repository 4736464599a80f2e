"""A file that NXP's compiler wrote: whether it is of this model, and what it leaves to the CPU."""

import math
from dataclasses import dataclass, field, replace

from npuscope.errors import InputError
from npuscope.estimators.cost import Step
from npuscope.estimators.neutron.support import fallback_reasons
from npuscope.estimators.scenario import Scenario
from npuscope.estimators.schedule import Schedule, neutron_schedule
from npuscope.graph.compiled import COMPILED_OPS, compiled_for, compiler_text
from npuscope.graph.matching import match_converted
from npuscope.graph.model import Graph, Operator, Tensor, format_shape
from npuscope.graph.work import macs
from npuscope.options import CONVERTED, ENGINE
from npuscope.targets.schema import Accelerator
from npuscope.units import format_bytes

_LEFT = "NXP's compiler left it on the CPU"
_ADDED = "NXP's compiler added it, on the CPU"
_REMOVED = "NXP's compiler removed it"


@dataclass
class Split:
    """A converted file's operators, against the indices of the original's."""

    converted: Graph
    graphs: dict[Operator, list[int]] = field(default_factory=dict)
    """Each compiled graph, with the operators that it replaced."""
    kept: dict[int, Operator] = field(default_factory=dict)
    added: list[Operator] = field(default_factory=list)
    removed: list[int] = field(default_factory=list)


def split_of(original: Graph, converted: Graph) -> Split | None:
    """None unless the file accounts for every layer of the original, and has no other."""
    match = match_converted(converted, original)
    split = Split(converted, removed=match.unmatched)
    for operator, indices in zip(converted.main.operators, match.operators, strict=True):
        if operator.op in COMPILED_OPS:
            split.graphs[operator] = indices
        elif indices:
            split.kept[indices[0]] = operator
        else:
            split.added.append(operator)
    unpaired = [*split.added, *(original.main.operators[index] for index in split.removed)]
    is_whole = all(indices and graph.index not in match.unnamed for graph, indices in split.graphs.items())
    return split if is_whole and not any(map(macs, unpaired)) else None


def split_schedule(scenario: Scenario, npu: Accelerator, split: Split) -> Schedule:
    """The CPU's share is costed as the converted file has it, since a compiler rewrites those operators too."""
    operators = scenario.graph.main.operators
    on_npu = {index for indices in split.graphs.values() for index in indices}
    reasons = [
        None if index in on_npu else reason or _LEFT
        for index, reason in enumerate(fallback_reasons(scenario.graph.main, npu))
    ]
    plan = neutron_schedule(scenario, npu, reasons)
    cpu = replace(scenario, graph=split.converted).cpu
    for index, operator in split.kept.items():
        plan.steps[index] = replace(cpu.step(operator, reasons[index]), operator=operators[index])
    for index in split.removed:
        plan.steps[index] = Step(operators[index], "cpu", fallback_reason=_REMOVED)
    plan.node_ids = {operator: index for index, operator in split.kept.items()}
    plan.node_ids |= {operator: at for at, operator in enumerate(split.added, len(plan.steps))}
    plan.steps += (cpu.step(operator, _ADDED) for operator in split.added)
    plan.converted = split.converted
    return plan


def users_schedule(scenario: Scenario, converted: Graph) -> Schedule:
    """The schedule of the user's own conversion. It is an error if that is of another model or chip."""
    original, npu = scenario.graph, _neutron_for(scenario, converted)
    difference = _difference(original, converted)
    split = None if difference else split_of(original, converted)
    if split is None:
        raise InputError(
            f"{converted.name} is not a conversion of {original.name}: {difference or 'their layers differ'}.\n"
            "Give the file that was converted, or convert this one again."
        )
    plan = split_schedule(scenario, npu, split)
    made = converted.compilation
    plan.settings |= {"converted": converted.name, "neutron_compiler": made.version if made else None}
    message = (
        f"The placement and the sizes are those of {converted.name} ({format_bytes(converted.size_bytes)}), "
        f"compiled by {compiler_text(converted)}. The board needs the driver of that release. The times are modelled."
    )
    return plan.warn("converted_file", message)


def _neutron_for(scenario: Scenario, converted: Graph) -> Accelerator:
    target, npu, made = scenario.target, scenario.accelerator, converted.compilation
    if made is None:
        raise InputError(
            f"{converted.name} has no NeutronGraph, so nothing in it runs on the NPU.\n"
            f"{CONVERTED} takes the output of NXP's Neutron compiler. "
            f"If that converted nothing, use {ENGINE.at('cpu')}."
        )
    if made.compiler == "vela":
        raise InputError(
            f"{converted.name} is compiled by {compiler_text(converted)}, and {CONVERTED} takes a Neutron conversion.\n"
            "Leave it out: for the i.MX 93, npuscope runs Vela itself."
        )
    if target.npu is None or not compiled_for(made, target.npu.family, target.compiler_target):
        raise InputError(
            f"{converted.name} is compiled by {compiler_text(converted)}, so it cannot run on the {target.name}.\n"
            "Choose the chip that it is for, or give a conversion for this one."
        )
    if npu is None:
        raise InputError(f"{converted.name} needs the NPU. Use {ENGINE.at('npu')}, or leave out {CONVERTED}.")
    return npu


def _difference(original: Graph, converted: Graph) -> str | None:
    """The weights are packed, but a model that was trained or quantised again has other scales."""
    ours, theirs = original.main, converted.main
    for side, before, after in (
        ("input", ours.inputs, theirs.inputs),
        ("output", ours.outputs, theirs.outputs),
    ):
        if len(before) != len(after):
            return f"its count of {side}s is {len(after)}, and the model's is {len(before)}"
        for was, now in zip(before, after, strict=True):
            if was.shape != now.shape:
                return (
                    f"its {side} is {format_shape(now.shape)}, and the model's is {format_shape(was.shape)}"
                )
            if not _same_scale(was, now):
                return f"its {side} is quantised differently"
    named: dict[str, list[Tensor]] = {}
    for tensor in ours.tensors:
        named.setdefault(tensor.name, []).append(tensor)
    for tensor in theirs.tensors:
        twins = () if tensor.is_constant else named.get(tensor.name, ())
        if twins and not any(_same_scale(twin, tensor) for twin in twins):
            return f"its tensor {tensor.name[:60]!r} is quantised differently, as after another training"
    return None


def _same_scale(one: Tensor, other: Tensor) -> bool:
    """Zero points are left out, since the compiler may turn uint8 into int8."""
    first, second = (each.quantisation.scales[0] if each.quantisation else 0.0 for each in (one, other))
    return math.isclose(first, second, rel_tol=1e-6)

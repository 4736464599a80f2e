"""Advice about where work is done: its number type, its unit, and inside or outside the model."""

from collections.abc import Iterator, Sequence

from npuscope.analysis.advice import structure
from npuscope.analysis.advice.lab import FREE_SHARE, Lab, Suggestion, Trial
from npuscope.analysis.advice.structure import is_learned, kinds_text, listed
from npuscope.graph.control import callees
from npuscope.graph.edits.quantise import can_quantise, quantised
from npuscope.graph.edits.rewrite import without
from npuscope.graph.edits.substitutes import substitute_for, substituted
from npuscope.graph.model import Operator, Tensor, format_shape
from npuscope.graph.work import macs
from npuscope.units import format_bytes, format_ms

_CONVERSIONS = frozenset({"QUANTIZE", "DEQUANTIZE", "CAST", "TRANSPOSE"})
_NORMALISING = frozenset({"ADD", "SUB", "MUL", "DIV"})
# After the last learned layer, these mark the start of decoding. A pool or an activation there does not.
_DECODING = frozenset({
    "ARG_MAX", "ARG_MIN", "EXP", "GATHER", "GATHER_ND", "LOG_SOFTMAX", "NON_MAX_SUPPRESSION_V4",
    "NON_MAX_SUPPRESSION_V5", "RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR", "SOFTMAX", "STRIDED_SLICE",
    "TFLite_Detection_PostProcess", "TOPK_V2", "TRANSPOSE",
})  # fmt: skip
_ONLY_RESHAPING = frozenset({"RESHAPE", "SQUEEZE", "EXPAND_DIMS"})
_LISTED = 2


def float_layers(lab: Lab) -> Iterator[Suggestion]:
    operators = lab.graph.main.operators
    layers = [operator for operator in operators if macs(operator) and can_quantise(operator)]
    if not any(map(is_learned, layers)) or any(map(callees, operators)):
        return
    if trial := lab.attempt(quantised(lab.graph, list(filter(can_quantise, operators)))):
        message = "Quantise the model to int8, with a representative data set and int8 inputs and outputs."
        if lab.profile.engine == "cpu" and trial.profile.engine != "cpu":
            message += f" Its float layers cannot use the {trial.profile.accelerator}."
        before, after = lab.graph.size_bytes, trial.edit.graph.size_bytes
        if after < 0.9 * before:
            message += f" The file shrinks from {format_bytes(before)} to about {format_bytes(after)}."
        yield Suggestion("quantise", f"{message} Check the accuracy afterwards.", layers, trial)


def _input_conversions(lab: Lab) -> list[Operator]:
    def converts(operator: Operator) -> bool:
        is_per_channel = len(operator.data_inputs) == 1 and all(
            each.elements <= 4 for each in operator.constants
        )
        return operator.op in _CONVERSIONS or (operator.op in _NORMALISING and is_per_channel)

    return (
        structure.leading(lab.graph.main, converts) if any(map(is_learned, lab.graph.main.operators)) else []
    )


def _output_conversions(lab: Lab) -> list[Operator]:
    found = structure.trailing(lab.graph.main, lambda operator: operator.op in _CONVERSIONS)
    return found if any(map(is_learned, lab.graph.main.operators)) else []


def _tensors_text(tensors: Sequence[Tensor]) -> str:
    if len(tensors) > _LISTED:
        return f"{len(tensors)} tensors of {listed(list(dict.fromkeys(tensor.dtype for tensor in tensors)))}"
    return listed([f"{tensor.dtype} {format_shape(tensor.shape)}" for tensor in tensors])


def _is_at_stake(lab: Lab, operators: Sequence[Operator]) -> bool:
    """Whether removing them could gain enough to be worth an estimate. Hand-offs are on their neighbours."""
    nodes = [lab.node(operator) for operator in operators]
    handoffs_ms = sum(node.handoff_ms or 0 for node in lab.profile.nodes)
    at_stake_ms = lab.spent_ms(operators) + handoffs_ms * any(node.fallback_reason for node in nodes)
    peak_bytes = max(node.live_bytes or 0 for node in lab.profile.nodes)
    sets_peak = lab.arena_matters and any(node.live_bytes == peak_bytes for node in nodes)
    return sets_peak or any(node.ms is None for node in nodes) or at_stake_ms >= FREE_SHARE * lab.total_ms


def edge_conversions(lab: Lab) -> Iterator[Suggestion]:
    for side, operators in (("input", _input_conversions(lab)), ("output", _output_conversions(lab))):
        if not _is_at_stake(lab, operators) or not (trial := lab.attempt(without(lab.graph, operators))):
            continue
        old, new = lab.graph.main, trial.edit.graph.main
        was, now = (old.inputs, new.inputs) if side == "input" else (old.outputs, new.outputs)
        kinds = {operator.op for operator in operators}
        remedy = {
            "input": "Produce the data in that form",
            "output": "Convert only the values that you need",
        }[side]
        if kinds <= {"QUANTIZE", "DEQUANTIZE"}:
            remedy = f"Set inference_{side}_type in the converter. {remedy}"
        elif "TRANSPOSE" in kinds:
            remedy = f"Export it in the layout that the layers use. {remedy}"
        message = (
            f"Make the {side} {_tensors_text(now)} instead of {_tensors_text(was)}, so that the model no longer "
            f"converts it with {kinds_text(operators)}. {remedy}."
        )
        yield Suggestion(f"{side}_conversion", message, operators, trial)


def _postprocessing(lab: Lab) -> list[list[Operator]]:
    """The ways to cut the model's end: where it leaves the accelerator, and where decoding starts."""
    main = lab.graph.main
    if not any(map(is_learned, main.operators)):
        return []
    conversions = set(_output_conversions(lab))
    tail = structure.trailing(main, lambda operator: not is_learned(operator))
    tail = [
        operator for operator in tail if operator not in conversions and operator.op not in _ONLY_RESHAPING
    ]
    fallen = [operator for operator in tail if _falls_back(lab, operator) or lab.node(operator).ms is None]
    decoding = [operator for operator in tail if operator.op in _DECODING]
    cuts = [structure.downstream(main, seeds) for seeds in (fallen, fallen + decoding) if seeds]
    return cuts[:1] if cuts[1:] == cuts[:1] else cuts


def _falls_back(lab: Lab, operator: Operator) -> bool:
    """A model that is on the CPU as a whole has one cause, which has its own advice."""
    return lab.profile.engine != "cpu" and lab.node(operator).unit == "cpu"


def postprocessing(lab: Lab) -> Iterator[Suggestion]:
    best: tuple[list[Operator], Trial] | None = None
    for cut in _postprocessing(lab):
        trial = lab.attempt(without(lab.graph, cut)) if _is_at_stake(lab, cut) else None
        # The longer cut leaves the application more to do, so it must gain clearly more.
        if trial and (best is None or lab.gain_ms(trial) > 1.25 * lab.gain_ms(best[1])):
            best = cut, trial
    if best is None:
        return
    cut, trial = best
    slowest = sorted(cut, key=lambda operator: -lab.spent_ms([operator]))
    message = f"End the model before its post-processing ({kinds_text(slowest)})"
    if fallen := [operator for operator in cut if _falls_back(lab, operator)]:
        share = (
            "which falls" if len(fallen) == len(cut) else f"where {len(fallen)} of {len(cut)} operators fall"
        )
        message += f", {share} back to the CPU"
        if len(cut) == 1:
            message += f": {lab.node(cut[0]).fallback_reason}"
    message += f". It then returns {_tensors_text(trial.edit.graph.main.outputs)}. "
    if {operator.op for operator in cut} - _CONVERSIONS - _ONLY_RESHAPING == {"SOFTMAX"}:
        message += "The largest logit is the same class, so a top-1 result needs no softmax."
    else:
        message += "Decode only the values that you need in your own code, whose time the gain leaves out."
    yield Suggestion("postprocessing", message, cut, trial)


def fallbacks(lab: Lab) -> Iterator[Suggestion]:
    """One suggestion for each kind of stretch on the CPU, the slowest first."""
    main = lab.graph.main
    if lab.accelerator is None or any(warning.code == "float_model" for warning in lab.profile.warnings):
        return
    at_edges = {*_input_conversions(lab), *_output_conversions(lab)}
    fallen = [each for each in main.operators if lab.node(each).unit == "cpu" and each not in at_edges]
    alike: dict[frozenset[str], list[Operator]] = {}
    for island in structure.islands(main, fallen):
        if not any(is_learned(operator) and can_quantise(operator) for operator in island):
            kinds = frozenset(operator.op for operator in island) - _ONLY_RESHAPING
            alike.setdefault(kinds, []).extend(island)
    at_the_end = {operator for cut in _postprocessing(lab) for operator in cut}
    for operators in sorted(alike.values(), key=lambda group: -lab.spent_ms(group)):
        if lab.trials_left > 0 and _is_at_stake(lab, operators):
            inside = [operator for operator in operators if operator not in at_the_end]
            if suggestion := _mended(lab, operators) or (_removed(lab, inside) if inside else None):
                yield suggestion


def _fallback_text(lab: Lab, operators: Sequence[Operator], trial: Trial | None) -> str:
    slowest = sorted(operators, key=lambda operator: -lab.spent_ms([operator]))
    verb = "falls" if len(operators) == 1 else "fall"
    text = f"{kinds_text(slowest)} {verb} back to the CPU: {lab.node(slowest[0]).fallback_reason}."
    if trial is None or any(lab.node(operator).ms is None for operator in operators):
        return text
    before, after = (
        sum(node.handoff_ms or 0 for node in each.nodes) for each in (lab.profile, trial.profile)
    )
    handoffs = f", and the hand-offs {format_ms(before - after)} more" * (before - after >= 0.0005)
    return f"{text} That takes {format_ms(lab.spent_ms(operators))}{handoffs}."


def _helps(lab: Lab, trial: Trial | None) -> bool:
    if trial is None or len(trial.profile.fallbacks) >= len(lab.profile.fallbacks):
        return False
    return lab.gain_ms(trial) >= FREE_SHARE * lab.total_ms


def _mended(lab: Lab, operators: list[Operator]) -> Suggestion | None:
    """A concrete change that brings the operators onto the accelerator, if we know one."""
    floats = [operator for operator in operators if can_quantise(operator)]
    if floats and _helps(lab, trial := lab.attempt(quantised(lab.graph, floats))):
        remedy = f"Let the converter quantise {kinds_text(floats)} to int8, which it left in float."
        return Suggestion(
            "cpu_fallback", f"{_fallback_text(lab, operators, trial)} {remedy}", operators, trial
        )
    found = {operator: substitute_for(operator, lab.graph.main) for operator in operators}
    substitutes = [substitute for substitute in found.values() if substitute]
    if substitutes and _helps(lab, trial := lab.attempt(substituted(lab.graph, substitutes))):
        uses = dict.fromkeys(
            f"{each.what} instead of {operator.op}" for operator, each in found.items() if each
        )
        message = f"{_fallback_text(lab, operators, trial)} Use {listed(list(uses)[:_LISTED])}."
        return Suggestion(
            "cpu_fallback", message, operators, trial, not all(each.is_exact for each in substitutes)
        )
    return None


def _removed(lab: Lab, operators: list[Operator]) -> Suggestion:
    """With no known substitute, the model without the operators bounds what any could gain."""
    is_unknown = any(lab.node(operator).ms is None for operator in operators)
    trial = None if is_unknown else lab.attempt(without(lab.graph, operators))
    name, them = lab.accelerator.name if lab.accelerator else "", "it" if len(operators) == 1 else "them"
    message = f"{_fallback_text(lab, operators, trial)} Rebuild {them} from operators that the {name} runs"
    message += "; the gain is the most that this can bring." if trial else "; the gain cannot be estimated."
    return Suggestion("cpu_fallback", message, operators, trial, needs_retraining=True)

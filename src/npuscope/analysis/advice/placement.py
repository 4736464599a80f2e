"""Advice that brings work onto the accelerator: quantising a float model, and mending CPU fallbacks."""

from collections.abc import Collection, Iterator, Sequence

from npuscope.analysis.advice import structure
from npuscope.analysis.advice.lab import FREE_SHARE, Lab, Suggestion
from npuscope.analysis.advice.phrases import fallback_text, kinds_text
from npuscope.analysis.advice.structure import is_learned
from npuscope.graph.control import callees
from npuscope.graph.edits.quantise import can_quantise, narrowed_to_int8, quantised
from npuscope.graph.edits.rewrite import Edit, without
from npuscope.graph.edits.substitutes import Substitute, substitute_for, substituted
from npuscope.graph.model import Operator
from npuscope.graph.operators import VIEWS
from npuscope.graph.work import macs
from npuscope.units import format_bytes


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


def _on_cpu(lab: Lab) -> list[Operator]:
    """A float model has one cause for all its fallbacks, which has its own advice."""
    if lab.accelerator is None or lab.is_float_model:
        return []
    return [operator for operator in lab.graph.main.operators if lab.node(operator).unit == "cpu"]


def _stretches(lab: Lab, operators: Sequence[Operator]) -> list[list[Operator]]:
    """Groups those that feed one another, and merges groups of the same kinds. The slowest come first."""
    alike: dict[frozenset[str], list[Operator]] = {}
    for island in structure.islands(lab.graph.main, operators):
        alike.setdefault(frozenset(operator.op for operator in island) - VIEWS, []).extend(island)
    return sorted(alike.values(), key=lambda group: -lab.spent_ms(group))


def _mending(
    lab: Lab, fallen: Sequence[Operator], edit: Edit, remedy: str, *, needs_retraining: bool = False
) -> Suggestion | None:
    trial = lab.attempt(edit)
    if trial is None or lab.gain_ms(trial) <= (
        0 if lab.ends_a_fallback(trial) else FREE_SHARE * lab.total_ms
    ):
        return None
    message = f"{fallback_text(lab, fallen)} {remedy}"
    return Suggestion("cpu_fallback", message, fallen, trial, needs_retraining, fallen=fallen)


def mended_fallbacks(lab: Lab) -> Iterator[Suggestion]:
    """The fallbacks for which we know a concrete change: another type, or another operator."""
    fallen, mended = _on_cpu(lab), set[Operator]()
    for retyping in filter(None, _retyped(lab, fallen)):
        mended.update(retyping.fallen)
        yield retyping
    alike: dict[str, list[Substitute]] = {}
    for operator in fallen:
        if operator not in mended and (substitute := substitute_for(operator, lab.graph.main)):
            alike.setdefault(substitute.what, []).append(substitute)
    for what, group in alike.items():
        if lab.trials_left <= 0:
            return
        gone = [operator for each in group for operator in each.gone if lab.node(operator).unit == "cpu"]
        is_exact = all(substitute.is_exact for substitute in group)
        edit = substituted(lab.graph, group)
        if suggestion := _mending(lab, gone, edit, f"Use {what}.", needs_retraining=not is_exact):
            yield suggestion


def _retyped(lab: Lab, fallen: Sequence[Operator]) -> Iterator[Suggestion | None]:
    wide = [each for each in fallen if any(tensor.dtype == "int16" for tensor in each.outputs)]
    if any(map(is_learned, wide)):
        remedy = "Quantise the activations to int8 instead of int16, and check the accuracy."
        yield _mending(lab, wide, narrowed_to_int8(lab.graph), remedy)
    floats = [each for each in fallen if any(tensor.is_float for tensor in each.data_inputs + each.outputs)]
    for stretch in _stretches(lab, floats):
        chosen = list(filter(can_quantise, stretch))
        if chosen and lab.trials_left > 0:
            remedy = f"Let the converter quantise {kinds_text(chosen)} to int8, which it left in float."
            yield _mending(lab, stretch, quantised(lab.graph, chosen), remedy)


def other_fallbacks(lab: Lab, explained: Collection[Operator]) -> Iterator[Suggestion]:
    """With no known substitute, the model without the operators bounds what any could gain."""
    name = lab.accelerator.name if lab.accelerator else ""
    for stretch in _stretches(lab, [operator for operator in _on_cpu(lab) if operator not in explained]):
        if lab.trials_left <= 0:
            return
        is_unknown = any(lab.node(operator).ms is None for operator in stretch)
        trial = None if is_unknown else lab.attempt(without(lab.graph, stretch))
        them = "them" if stretch[1:] else "it"
        bound = f"The gain is that of leaving {them} out altogether."
        message = f"{fallback_text(lab, stretch)} Rebuild {them} from operators that the {name} runs. " + (
            bound if trial else "The gain cannot be estimated."
        )
        yield Suggestion(
            "cpu_fallback", message, stretch, trial, needs_retraining=True, saves=["time"], fallen=stretch
        )

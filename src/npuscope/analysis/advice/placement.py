"""Advice that brings work onto the accelerator: quantising a float model, and mending CPU fallbacks."""

from collections.abc import Collection, Iterator, Sequence

from npuscope.analysis.advice import structure
from npuscope.analysis.advice.lab import FREE_SHARE, Lab, Suggestion, Trial
from npuscope.analysis.advice.phrases import fallback_text, kinds_text
from npuscope.analysis.advice.repairs import FIXED_SHAPES, INT32_INDICES, SIGNED, substitution
from npuscope.analysis.advice.structure import is_learned
from npuscope.graph.edits.constants import unsettled, with_constant_shapes, with_int32_indices
from npuscope.graph.edits.quantisable import can_quantise, quantisable
from npuscope.graph.edits.quantise import in_int8, quantised
from npuscope.graph.edits.rewrite import Edit
from npuscope.graph.edits.steps import Substitute
from npuscope.graph.edits.substitutes import apart, substituted, substitutes_for
from npuscope.graph.edits.trim import without
from npuscope.graph.model import Operator
from npuscope.graph.operators import VIEWS, Role, operands
from npuscope.graph.work import macs
from npuscope.options import worded
from npuscope.results.fit import Change
from npuscope.units import format_bytes, format_estimate


def float_layers(lab: Lab) -> Iterator[Suggestion]:
    main = lab.graph.main
    layers = [operator for operator in main.operators if macs(operator) and can_quantise(operator, main)]
    if not any(map(is_learned, layers)):
        return
    if trial := lab.attempt(in_int8(lab.graph, "float32")):
        sentences = [f"Quantise the model to int8, with {_optimize()} and samples of its input."]
        if lab.profile.engine == "cpu" and trial.profile.engine != "cpu":
            sentences.append(
                f"Its float layers cannot use the {trial.profile.accelerator}, where it would take about "
                f"{format_estimate(trial.ms)}."
            )
        before, after = lab.graph.size_bytes, trial.edit.graph.size_bytes
        if after < 0.9 * before:
            sentences.append(f"The file shrinks from {format_bytes(before)} to about {format_bytes(after)}.")
        if lab.profile.memory.fits is False:
            sentences.append("It then fits." if trial.profile.memory.fits else "It would still not fit.")
        change = Change(code="quantise", message="Quantise the float layers to int8.", exact=False)
        yield Suggestion("quantise", " ".join(sentences), layers, trial, change=change)


def unsigned_layers(lab: Lab) -> Iterator[Suggestion]:
    main = lab.graph.main
    layers = [each for each in main.operators if macs(each) and can_quantise(each, main, "uint8")]
    if layers and (trial := lab.attempt(in_int8(lab.graph, "uint8"))):
        message = f"Convert the uint8 layers to int8 with {_optimize()}, which needs no data for that."
        yield Suggestion(SIGNED.code, message, layers, trial, change=SIGNED)


def _on_cpu(lab: Lab) -> list[Operator]:
    """A float model has one cause for all its fallbacks, which has its own advice."""
    if lab.accelerator is None or lab.is_float_model:
        return []
    return [operator for operator in lab.graph.main.operators if lab.node(operator).unit == "cpu"]


def _unconfirmed(lab: Lab) -> set[Operator]:
    """The fallbacks that the user's converter may not have, which are no ground for retraining."""
    return set() if lab.is_compiled else lab.disputed


def _stretches(lab: Lab, operators: Sequence[Operator]) -> list[list[Operator]]:
    """Groups those that feed one another, and merges groups of the same kinds. The slowest come first."""
    alike: dict[frozenset[str], list[Operator]] = {}
    for island in structure.islands(lab.graph.main, operators):
        alike.setdefault(frozenset(operator.op for operator in island) - VIEWS, []).extend(island)
    return sorted(alike.values(), key=lambda group: -lab.spent_ms(group))


def _mending(
    lab: Lab, fallbacks: Sequence[Operator], edit: Edit | None, remedy: str, change: Change | None
) -> Suggestion | None:
    """With no `change`, the edit needs retraining."""
    trial = lab.attempt(edit)
    if trial is None:
        return None
    least_ms = 0 if lab.ends_a_fallback(trial) else FREE_SHARE * lab.total_ms
    if lab.gain_ms(trial) <= least_ms:
        return None
    message = f"{fallback_text(lab, fallbacks)} {remedy}"
    return Suggestion(
        "cpu_fallback", message, fallbacks, trial, change is None, fallbacks=fallbacks, change=change
    )


def mended_fallbacks(lab: Lab, *, retraining: bool = True) -> Iterator[Suggestion]:
    """The fallbacks for which we know a concrete change: another type, or another operator."""
    fallbacks, mended = _on_cpu(lab), set[Operator]()
    for retyping in filter(None, _retyped(lab, fallbacks)):
        mended.update(retyping.fallbacks)
        yield retyping
    alike: dict[str, list[Substitute]] = {}
    for operator in fallbacks:
        may_retrain = retraining and operator not in _unconfirmed(lab)
        for substitute in substitutes_for(operator, lab.graph.main, retraining=may_retrain):
            alike.setdefault(substitute.what, []).append(substitute)
    mended |= unsettled(lab.graph) if alike else set()
    for what, group in sorted(alike.items(), key=lambda pair: pair[1][0].fidelity == "retrained"):
        group = apart([each for each in group if mended.isdisjoint(each.gone)])
        if not group or lab.trials_left <= 0:
            continue
        gone = [operator for each in group for operator in each.gone if lab.node(operator).unit == "cpu"]
        change = None if group[0].fidelity == "retrained" else substitution(group)
        if suggestion := _mending(lab, gone, substituted(lab.graph, group), f"Use {what}.", change):
            mended.update(gone)
            yield suggestion


def wide_layers(lab: Lab) -> Iterator[Suggestion]:
    wide = [each for each in _on_cpu(lab) if any(tensor.dtype == "int16" for tensor in each.outputs)]
    if any(is_learned(each) and can_quantise(each, lab.graph.main, "int16") for each in wide):
        remedy = "Quantise the activations to int8 instead of int16."
        change = Change(code="int16_to_int8", message=remedy, exact=False)
        if suggestion := _mending(lab, wide, in_int8(lab.graph, "int16"), remedy, change):
            yield suggestion


def _retyped(lab: Lab, fallbacks: Sequence[Operator]) -> Iterator[Suggestion | None]:
    graph, main = lab.graph, lab.graph.main
    sized = [each for each in fallbacks if not all(x.is_constant for x in operands(each, Role.PARAMETER))]
    if sized:
        yield _mending(lab, sized, with_constant_shapes(graph), FIXED_SHAPES.message, FIXED_SHAPES)
    indexed = [
        each
        for each in fallbacks
        if not macs(each) and any(x and x.dtype == "int64" for x in (*each.inputs, *each.outputs))
    ]
    # Only a model that cannot run otherwise gets an output of another type.
    if indexed and (edit := with_int32_indices(graph, keep_outputs=True)):
        yield _mending(lab, indexed, edit, INT32_INDICES.message, INT32_INDICES)
    yield from wide_layers(lab)
    floats = [
        each for each in fallbacks if any(tensor.is_float for tensor in each.data_inputs + each.outputs)
    ]
    for stretch in _stretches(lab, floats):
        chosen = quantisable(main, among=stretch)
        if chosen and lab.trials_left > 0:
            remedy = f"Quantise {kinds_text(chosen)} to int8, which the converter left in float."
            change = Change(code="quantise", message=remedy, exact=False)
            yield _mending(lab, stretch, quantised(graph, chosen), remedy, change)


def _without(lab: Lab, operators: Sequence[Operator]) -> Trial | None:
    """A model with no LSTM, or any other learned layer, is another model, so that gain would be no advice."""
    if lab.untimed(operators) or any(map(is_learned, operators)):
        return None
    return lab.attempt(without(lab.graph, operators))


def other_fallbacks(lab: Lab, explained: Collection[Operator]) -> Iterator[Suggestion]:
    """With no known substitute, the model without the operators bounds what any could gain."""
    name = lab.accelerator.name if lab.accelerator else ""
    fallbacks = [operator for operator in _on_cpu(lab) if operator not in explained]
    if unconfirmed := [operator for operator in fallbacks if operator in _unconfirmed(lab)]:
        message = (
            f"{fallback_text(lab, unconfirmed)} That is with the converter's release assumed here, and NXP's own "
            "lists differ. Before you change the model, convert it and "
            + worded("give the result to `estimate --converted`.", "see what the converter leaves.")
        )
        if trial := _without(lab, unconfirmed):
            message += " The gain is the most that another release could bring."
        yield Suggestion(
            "converter_release", message, unconfirmed, trial, saves=["time"], fallbacks=unconfirmed
        )
    for stretch in _stretches(lab, [operator for operator in fallbacks if operator not in _unconfirmed(lab)]):
        if lab.trials_left <= 0:
            return
        trial = _without(lab, stretch)
        them = "them" if stretch[1:] else "it"
        bound = f"The gain is that of leaving {them} out altogether."
        message = f"{fallback_text(lab, stretch)} Rebuild {them} from operators that the {name} runs. " + (
            bound if trial else "The gain cannot be estimated."
        )
        if in_dispute := [each for each in stretch if each in lab.disputed]:
            message += f" Another release of the converter may take {kinds_text(in_dispute)}."
        yield Suggestion(
            "cpu_fallback", message, stretch, trial, needs_retraining=True, saves=["time"], fallbacks=stretch
        )


def _optimize() -> str:
    return worded("`npuscope optimize`", "the optimiser")

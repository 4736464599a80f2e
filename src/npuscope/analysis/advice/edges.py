"""Advice about work at the model's two ends that is better done outside it."""

from collections.abc import Iterable, Iterator, Sequence

from npuscope.analysis.advice import structure
from npuscope.analysis.advice.lab import FREE_SHARE, Lab, Suggestion, Trial
from npuscope.analysis.advice.phrases import NODES_NAMED, fallback_text, kinds_text, nodes_text, tensors_text
from npuscope.analysis.advice.structure import is_learned
from npuscope.estimators.offload import precomputed
from npuscope.graph.edits.trim import can_split, without
from npuscope.graph.model import Operator
from npuscope.graph.operators import ARG_REDUCTIONS, DETECTION, RESIZES, VIEWS, Kind, of_kind

CODES = ("postprocessing", "input_conversion", "output_conversion")
"""The findings that only remove operators, and so leave every weight as it is."""

_RETYPING = of_kind(Kind.CONVERT)
_CONVERSIONS = _RETYPING | {"TRANSPOSE"}
_NORMALISING = frozenset({"ADD", "SUB", "MUL", "DIV"})
# After the last learned layer, these mark the start of decoding. A pool or an activation there does not.
_DECODING = ARG_REDUCTIONS | RESIZES | of_kind(Kind.SOFTMAX) | {
    DETECTION, "EXP", "GATHER", "GATHER_ND", "NON_MAX_SUPPRESSION_V4", "NON_MAX_SUPPRESSION_V5",
    "STRIDED_SLICE", "TOPK_V2", "TRANSPOSE",
}  # fmt: skip
_MOST_COLOURS = 4


def converts_input(operator: Operator) -> bool:
    is_per_colour = all(each.elements <= _MOST_COLOURS for each in operator.constants)
    normalises = operator.op in _NORMALISING and len(operator.data_inputs) == 1 and is_per_colour
    return normalises or operator.op in _CONVERSIONS


def _output_conversions(lab: Lab) -> list[Operator]:
    return structure.trailing(lab.graph.main, lambda operator: operator.op in _CONVERSIONS)


def in_the_way(lab: Lab, operators: Sequence[Operator]) -> list[Operator]:
    """Those that fall back, that the runtime refuses, or whose time is unknown."""
    return lab.fallbacks(operators) + lab.refused(operators) + lab.untimed(operators)


def _attempt_without(lab: Lab, operators: Sequence[Operator]) -> Trial | None:
    """Spends a trial only where there is something to gain, and a network would be left."""
    sets_peak = lab.arena_matters and any(lab.node(each).live_bytes == lab.peak_bytes for each in operators)
    is_slow = lab.spent_ms(operators) >= FREE_SHARE * lab.total_ms
    if not operators or not (sets_peak or is_slow or in_the_way(lab, operators)):
        return None
    return lab.attempt(without(lab.graph, operators)) if _can_cut(lab, operators) else None


def _can_cut(lab: Lab, operators: Sequence[Operator]) -> bool:
    return any(map(is_learned, lab.graph.main.operators)) and can_split(lab.graph.main, operators)


def together(lab: Lab, cuts: Iterable[Sequence[Operator]]) -> list[Operator]:
    """The operators of as many of the cuts as can be made at once."""
    chosen: set[Operator] = set()
    for cut in cuts:
        if _can_cut(lab, [*chosen.union(cut)]):
            chosen.update(cut)
    return [operator for operator in lab.graph.main.operators if operator in chosen]


def _how_to_convert(side: str, kinds: set[str]) -> str:
    if kinds <= {"QUANTIZE", "DEQUANTIZE"}:
        return f"The converter's inference_{side}_type sets this."
    if "TRANSPOSE" in kinds:
        return "Export it in the layout that its layers use, which is channels last."
    if side == "input":
        return "Convert and scale the values in the code that already resizes or copies them."
    return "Convert only the values that you need."


def _fallbacks_text(lab: Lab, operators: Sequence[Operator]) -> str:
    """A sentence about those that fall back, if any do."""
    if not (fallbacks := lab.fallbacks(operators)):
        return ""
    if len(fallbacks) == len(operators):
        return fallback_text(lab, fallbacks, "They" if fallbacks[1:] else "It")
    return fallback_text(lab, fallbacks, f"{len(fallbacks)} of these" if fallbacks[1:] else None)


def plain_conversions(lab: Lab) -> list[list[Operator]]:
    """Those at each end that only change the type."""

    def retypes(operator: Operator) -> bool:
        return operator.op in ("QUANTIZE", "DEQUANTIZE") and bool(operator.data_inputs)

    return [end(lab.graph.main, retypes) for end in (structure.leading, structure.trailing)]


def conversions(lab: Lab) -> Iterator[Suggestion]:
    old = lab.graph.main
    sides = {"input": structure.leading(old, converts_input), "output": _output_conversions(lab)}
    for side, operators in sides.items():
        if not (trial := _attempt_without(lab, operators)):
            continue
        new = trial.edit.graph.main
        was, now = (old.inputs, new.inputs) if side == "input" else (old.outputs, new.outputs)
        sentences = [
            f"Make the model {'take' if side == 'input' else 'return'} {tensors_text(now)} instead of "
            f"{tensors_text(was)}, which removes {kinds_text(operators)}.",
            _how_to_convert(side, {operator.op for operator in operators}),
        ]
        yield Suggestion(
            f"{side}_conversion", " ".join(sentences), operators, trial, fallbacks=lab.fallbacks(operators)
        )


def _cuts(lab: Lab) -> list[list[Operator]]:
    """The ways to cut the model's end: where it leaves the accelerator, and where decoding starts."""
    main = lab.graph.main
    shape_arithmetic = precomputed(main)
    ignored = {*_output_conversions(lab), *shape_arithmetic}
    tail = [
        operator
        for operator in structure.trailing(main, lambda operator: not is_learned(operator))
        if operator not in ignored and operator.op not in VIEWS
    ]
    troubled = in_the_way(lab, tail)
    decoding = [operator for operator in tail if operator.op in _DECODING]
    cuts = []
    for seeds in filter(None, (troubled, troubled + decoding)):
        cut = structure.with_feeders(
            main,
            structure.downstream(main, seeds),
            lambda operator: operator.op in _RETYPING or operator in shape_arithmetic,
        )
        if cut not in cuts:
            cuts.append(cut)
    return cuts


def _is_better(lab: Lab, longer: Trial, shorter: Trial) -> bool:
    """A longer cut leaves the application more to do, so it must gain clearly more or hand over far less."""
    sizes = [sum(tensor.size_bytes for tensor in each.edit.graph.main.outputs) for each in (longer, shorter)]
    return lab.gain_ms(longer) >= (1.0 if 2 * sizes[0] < sizes[1] else 1.25) * lab.gain_ms(shorter)


def postprocessing(lab: Lab) -> Iterator[Suggestion]:
    best: tuple[list[Operator], Trial] | None = None
    for cut in _cuts(lab):
        trial = _attempt_without(lab, cut)
        if trial and (best is None or _is_better(lab, trial, best[1])):
            best = cut, trial
    if best is None:
        return
    cut, trial = best
    shortened, operators = trial.edit.graph.main, lab.graph.main.operators
    last = sorted({trial.edit.origins[shortened.producers[each.index].index] for each in shortened.outputs})
    where = (
        f"after {nodes_text(lab, [operators[at] for at in last])}" if len(last) <= NODES_NAMED else "earlier"
    )
    sentences = [
        f"End the model {where}, so that it returns {tensors_text(shortened.outputs)} and leaves out its "
        f"post-processing: {kinds_text(lab.slowest_first(cut))}.",
        _fallbacks_text(lab, cut),
        "A top-1 result needs no softmax, since the largest logit is the same class."
        if {operator.op for operator in cut} - _CONVERSIONS - VIEWS == {"SOFTMAX"}
        else "Decode only the values that you need in your own code, whose time is not counted here.",
    ]
    message = " ".join(filter(None, sentences))
    yield Suggestion("postprocessing", message, cut, trial, fallbacks=lab.fallbacks(cut))

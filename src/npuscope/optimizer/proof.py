"""Decides whether the changed model still gives the original's answers."""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import groupby

from npuscope.analysis.advice.phrases import kinds_text
from npuscope.analysis.advice.plan import Plan
from npuscope.errors import CancelledError, InputError, ToolError
from npuscope.estimators.xnnpack import support as litert
from npuscope.graph.edits.arithmetic import in_float
from npuscope.graph.edits.constants import with_valid_axes
from npuscope.graph.edits.substitutes import substituted, substitutes_for
from npuscope.graph.edits.trim import Parts
from npuscope.graph.model import Graph, Operator
from npuscope.graph.writer import write_graph
from npuscope.measure.pipeline.heads import DETECTORS, Head
from npuscope.optimizer.child import in_child
from npuscope.optimizer.comparison import Comparison, are_identical, compare, worst_layers
from npuscope.optimizer.data import Data
from npuscope.options import NORMALISE
from npuscope.profile import Notice
from npuscope.progress import Progress
from npuscope.results.optimization import Accuracy, Agreement

# Good int8 models of real networks are off by up to 0.28, and a classifier's probabilities by more.
_MOST_ERROR, _MOST_ERROR_WITH_ANSWERS = 0.3, 0.5
_MOST_ERROR_OF_SUBSTITUTES = 0.15
_RETYPING = ("quantise", "int16_to_int8", "uint8_to_int8")
_LEAST_AGREEMENT = 0.8
_MOST_CLEAR_MISSES = 0.1
_COMPARING = "run the two models side by side"


@dataclass
class Proof:
    agreement: Agreement
    failure: str | None = None
    accuracy: Accuracy | None = None
    skipped: dict[int, str] = field(default_factory=dict)
    warnings: list[Notice] = field(default_factory=list)


def runnable_files(graphs: Sequence[Graph]) -> list[bytes]:
    """The files as LiteRT can run them. Of an operator whose type it lacks, float32 gives the meaning."""
    files = []
    for graph in graphs:
        if edit := with_valid_axes(graph):  # TFLite Micro is not so strict
            graph = edit.graph
        floats = [
            substitute
            for operator in lacking_kernels(graph)
            for substitute in substitutes_for(operator, repairing=True)
            if substitute.code == in_float.__name__
        ]
        graph = substituted(graph, floats).graph if floats else graph
        files.append(graph.data or write_graph(graph))
    return files


def lacking_kernels(graph: Graph) -> list[Operator]:
    problems = ((each, litert.problem(each)) for each in graph.main.operators if not each.is_custom)
    return [operator for operator, problem in problems if problem and problem.code == "unsupported_type"]


def prove(
    original: Graph, plan: Plan, result: Parts, data: Data, items: list[int], progress: Progress
) -> Proof:
    """`result` is the plan's model as its file reads back. Calibration did not use the samples `items`."""
    try:
        proofs = [
            _prove(original, plan, result, replace(data, samples=form), items, progress)
            for form in data.forms
        ]
    except CancelledError:
        raise
    except ToolError as error:
        failure = f"The result is not proved. {error}" if plan.steps else None
        return Proof(Agreement(samples=0, seeded=data.is_seeded), failure)
    return _worst_of(dict(zip(data.scaled, proofs, strict=True))) if data.scaled else proofs[0]


def _worst_of(proofs: dict[str, Proof]) -> Proof:
    """Of the proofs under each scaling. Accuracy means something only under the right one, which scores best."""

    def closeness(name: str) -> tuple[bool, float, float]:
        found = proofs[name].agreement
        error = max((output.error or 0 for output in found.outputs), default=0)
        return not proofs[name].failure, (found.detections if found.top1 is None else found.top1) or 0, -error

    name = min(proofs, key=closeness)
    worst = proofs[name]
    worst.agreement.scalings = list(proofs)
    if worst.failure:
        worst.failure += (
            f" That is with pixels scaled as {name}. Give the model's own scaling with {NORMALISE}."
        )
    if scored := {name: each.accuracy for name, each in proofs.items() if each.accuracy}:
        best = max(scored, key=lambda name: sum(filter(None, scored[name].before.values())))
        worst.accuracy = scored[best]
        message = f"The accuracy is with pixels scaled as {best}, for which the original scores best."
        worst.warnings.append(Notice(code="proof_adapted", message=message))
    return worst


def _prove(
    original: Graph, plan: Plan, result: Parts, data: Data, items: list[int], progress: Progress
) -> Proof:
    before, after, samples = runnable_files([original]), runnable_files(result.chain), data.samples
    found = in_child(
        _COMPARING, progress, compare, before, after, samples, items, data.decoder, data.image_size,
        keep_predictions=data.score is not None,
    )  # fmt: skip
    if not found.samples:
        raise InputError(
            f"No image for the proof could be decoded: {min(found.skipped.values())}. Check the files."
        )
    items = [item for item in items if item not in found.skipped]
    proof = Proof(_agreement(found, data), skipped=found.skipped)
    if lacking := lacking_kernels(original):
        message = f"LiteRT has no kernel for the original's {kinds_text(lacking)}, so the proof ran that in float32."
        proof.warnings.append(Notice(code="proof_adapted", message=message))
    if data.score:
        left_out = set(range(samples.count)) - set(items)
        old, new = (data.score(predictions, left_out) for predictions in found.predictions)
        proof.accuracy = Accuracy(samples=new.images, before=old.accuracy, after=new.accuracy)
        proof.warnings += old.warnings
    if proof.agreement.identical:
        return proof
    causes = list(_shortfalls(found, data, original, plan))
    for first, last, change in _exact_stretches(original, plan):
        pair = runnable_files(first.chain), runnable_files(last.chain)
        if not in_child(_COMPARING, progress, are_identical, *pair, samples, items):
            causes.append(f"a change that should be exact is not ({change.rstrip('.')})")
    if causes:
        proof.failure = f"The result differs from the original: {'; '.join(causes)}."
        progress("Finding the layers that lose most")
        with suppress(ToolError):
            model = int(result.head is not None)
            proof.agreement.worst_layers = in_child(
                _COMPARING, progress, worst_layers, before, after, model, samples, items
            )
    return proof


def _agreement(found: Comparison, data: Data) -> Agreement:
    outputs = [difference.result() for difference in found.outputs]
    identical = all(output.identical for output in outputs)
    for position in _unordered(data.head):
        if not outputs[position].identical:
            outputs[position].error = outputs[position].max_error = None
    top1 = 1.0 if identical else found.same_class / found.samples
    return Agreement(
        samples=found.samples,
        seeded=data.is_seeded,
        top1=top1 if data.head.kind == "classifier" else None,
        detections=found.same_detections / found.detections if found.detections else None,
        identical=identical,
        outputs=outputs,
    )


def _unordered(head: Head) -> list[int]:
    """An SSD sorts its boxes by score, so the least change of a score moves whole rows."""
    return [at for role, at in head.positions.items() if head.kind == "ssd" and role != "scores"]


def _shortfalls(found: Comparison, data: Data, original: Graph, plan: Plan) -> Iterator[str]:
    head, misses = data.head, found.samples - found.same_class
    # An autoencoder or a filter also gives one vector, whose largest value means nothing.
    classifies = head.kind == "classifier" and head.class_count not in [
        each.elements for each in original.main.inputs
    ]
    # Made-up inputs leave a classifier undecided, so only its clear misses count there. With real ones,
    # near ties count too, less what chance could explain.
    allowed = (1 - _LEAST_AGREEMENT) * found.samples
    often_misses = not data.is_seeded and misses > allowed + math.sqrt(allowed) + 1
    if classifies and (often_misses or found.clear_misses > _MOST_CLEAR_MISSES * found.samples):
        yield f"its best class is the same for only {found.same_class / found.samples:.0%} of the samples"
    if found.same_detections < _LEAST_AGREEMENT * found.detections:
        yield f"only {found.same_detections / found.detections:.0%} of the detections agree"
    has_answers = classifies or (head.kind in DETECTORS and found.detections)
    most = _MOST_ERROR if any(each.code in _RETYPING for each in plan.changes) else _MOST_ERROR_OF_SUBSTITUTES
    most = _MOST_ERROR_WITH_ANSWERS if has_answers else most
    for position, difference in enumerate(found.outputs):
        output = difference.result()
        if output.error is None:
            yield f"output {output.name!r} has another size, or NaN in other places"
        elif output.error > most and position not in _unordered(head) and not difference.is_rounding:
            yield f"output {output.name!r} is off by {output.error:.0%} of its spread"


def _exact_stretches(original: Graph, plan: Plan) -> Iterator[tuple[Parts, Parts, str]]:
    """The model before and after each run of exact steps, and the first of their changes."""
    before = Parts(original)
    for is_exact, group in groupby(plan.steps, lambda step: all(change.exact for change in step.changes)):
        steps = list(group)
        if is_exact:
            yield before, steps[-1].parts, steps[0].changes[0].message
        before = steps[-1].parts

"""Plans the changes for a chip, makes them with the user's samples, and proves the result."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass, replace

from npuscope.analysis.advice import quick_findings
from npuscope.analysis.advice.findings import retraining_findings
from npuscope.analysis.advice.plan import Plan, is_better, plan_changes
from npuscope.analysis.judge import judge
from npuscope.errors import InputError
from npuscope.estimators.options import Options
from npuscope.estimators.run import estimate_graph
from npuscope.graph.decode import decode
from npuscope.graph.edits.rewrite import Edit
from npuscope.graph.edits.trim import Parts
from npuscope.graph.model import Graph, format_shape
from npuscope.graph.reader import read_graph
from npuscope.graph.work import macs
from npuscope.graph.writer import rewritten_file
from npuscope.measure.pipeline.folder import listed
from npuscope.optimizer.calibration import calibrate
from npuscope.optimizer.child import in_child
from npuscope.optimizer.data import Data, what_to_give
from npuscope.optimizer.proof import Proof, lacking_kernels, prove, runnable_files
from npuscope.optimizer.samples import divided
from npuscope.profile import Notice, Profile
from npuscope.progress import Progress
from npuscope.results.fit import Change
from npuscope.results.optimization import Optimization
from npuscope.targets.schema import Target
from npuscope.trust import caveat_on, refusals

_ENOUGH_SAMPLES = 20


@dataclass(frozen=True)
class Request:
    target: Target
    options: Options
    budget_ms: float | None
    trim: bool
    keep_float: bool
    name: str
    """Of the file to come."""


def optimize_graph(
    graph: Graph, request: Request, data: Data, progress: Progress
) -> tuple[Optimization, Parts]:
    """The result, with no file written. The `data` of the parts' model is that file."""
    _require_sizes(graph)
    target, options = request.target, request.options
    before = _estimate(graph, request, progress)
    progress("Choosing the changes")
    # Nobody should gather samples for a model that would not run even then.
    is_hopeless = before.runnable is False and (
        plan_changes(graph, target, options, before, trim=request.trim).profile.runnable is False
    )
    calibrator = _Calibrator(graph, data, progress, keep_float=request.keep_float or is_hopeless)
    plan = plan_changes(graph, target, options, before, trim=request.trim, calibrate=calibrator)
    result = _read_back(plan, request.name)
    after = _estimate(result.model, request, progress)
    if not is_better(before, after):
        plan = Plan(Parts(graph), before)
        result = _read_back(plan, request.name)
        after = _estimate(result.model, request, progress)
    _, items = divided(
        data.samples.count, calibrating=bool(calibrator.used), prove_all=data.score is not None
    )
    proof = prove(graph, plan, result, data, items, progress)
    proof.agreement.calibration_samples = calibrator.used
    verdict, reason, _ = judge(after, request.budget_ms)
    remaining = []
    if verdict != "pass" and after.runnable is not False:
        progress("Trying changes that need retraining")
        remaining = retraining_findings(result.model, target, options, after, request.budget_ms)
    # A doubt on the model that was given, such as a wrong conversion, is one on the result.
    doubt = caveat_on("outputs", graph.warnings)
    failures = [each for each in (proof.failure, doubt and doubt.message) if each]
    optimization = Optimization(
        model=graph.info,
        target=target.id,
        before=before,
        after=after,
        changes=_resizing(graph) + plan.changes,
        agreement=proof.agreement,
        accuracy=proof.accuracy,
        budget_ms=request.budget_ms,
        verdict=verdict,
        reason=reason,
        failure=" ".join(_no_remedy(after) or failures) or None,
        files=[],
        remaining=remaining,
        warnings=[*graph.warnings, *_warnings(plan, proof, data, calibrator)],
    )
    return optimization, result


def _require_sizes(graph: Graph) -> None:
    for tensor in graph.main.inputs:
        if tensor.signature and -1 in (tensor.signature[1:] or tensor.signature):
            raise InputError(
                f"The input {tensor.name!r} of {graph.name} has an open size ({format_shape(tensor.signature)}).\n"
                "Give the size to optimise it for with --input-shape."
            )


def _resizing(graph: Graph) -> list[Change]:
    """Reading a model settles its shapes, by `--input-shape` or where the stored ones are wrong."""
    if hashlib.sha256(graph.data).hexdigest() == graph.sha256:
        return []
    return [
        Change(code="stored_shapes", message="Store the shapes that follow from the input's.", exact=True)
    ]


def _estimate(graph: Graph, request: Request, progress: Progress) -> Profile:
    profile = estimate_graph(graph, request.target, request.options, progress)
    profile.findings = quick_findings(graph, request.target, request.options, profile)
    return profile


def _read_back(plan: Plan, name: str) -> Parts:
    model = plan.parts.model
    return replace(plan.parts, model=read_graph(model.data or rewritten_file(model), name))


def _no_remedy(after: Profile) -> list[str]:
    refused = [warning.message for warning in refusals(after.warnings)]
    return ["The model still cannot run, and `optimize` has no remedy for this.", *refused] if refused else []


class _Calibrator:
    def __init__(self, original: Graph, data: Data, progress: Progress, *, keep_float: bool) -> None:
        self._original, self._data, self._progress = original, data, progress
        self.keeps_float = keep_float
        self.used = 0
        self.skipped: dict[int, str] = {}

    def __call__(self, parts: Parts, edit: Edit) -> Graph | None:
        model = parts.model
        operators = [model.main.operators[at] for at in edit.quantised]
        sources = {tensor.dtype for operator in operators for tensor in operator.data_inputs}
        # Samples give int16 tensors closer ranges than their scales do, and add nothing to uint8 ones.
        if self.keeps_float or not (
            edit.has_stand_ins or ("int16" in sources and not lacking_kernels(model))
        ):
            return None
        if self._data.is_seeded:
            counts = [sum(macs(each) or 0 for each in group) for group in (operators, model.main.operators)]
            if edit.has_stand_ins and 2 * counts[0] > counts[1]:
                raise InputError(
                    f"{model.name} must be quantised, and calibrating it on random values would make a wrong model.\n"
                    + what_to_give(self._original)
                )
            return None
        samples = self._data.samples
        items, _ = divided(samples.count, calibrating=True, prove_all=self._data.score is not None)
        files = runnable_files(replace(parts, tail=None).chain)
        found = in_child(
            "quantise the model", self._progress, calibrate, files, edit.quantised, samples, items
        )
        self.used, self.skipped = len(items) - len(found.skipped), found.skipped
        return replace(decode(found.model, model.name), unmodelled=model.unmodelled, data=b"")


def _warnings(plan: Plan, proof: Proof, data: Data, calibrator: _Calibrator) -> Iterator[Notice]:
    yield from (*data.warnings, *proof.warnings)
    rounds, samples = not all(change.exact for change in plan.changes), proof.agreement.samples
    if data.scaling_doubt and (calibrator.used or data.score):
        yield data.scaling_doubt
    if skipped := sorted((calibrator.skipped | proof.skipped).items()):
        damaged = listed([f"{data.names[item]} ({reason})" for item, reason in skipped])
        yield Notice(code="images_skipped", message=f"Skipped damaged images: {damaged}.")
    if rounds and samples and data.is_seeded:
        message = "The proof ran on made-up inputs. Add --data to prove the result on real ones."
        yield Notice(code="made_up_inputs", message=message)
    elif rounds and 0 < samples < _ENOUGH_SAMPLES:
        message = f"Too few samples for a sure result: the proof had {samples}. Give about 200."
        yield Notice(code="few_samples", message=message)
    for change in () if calibrator.keeps_float else plan.skipped:
        yield Notice(
            code="more_to_gain", message=f"With --data, one more change would help: {change.message}"
        )

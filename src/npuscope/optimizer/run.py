"""Plans the changes for a chip, makes them with the user's samples, and proves the result."""

import hashlib
import random
from collections.abc import Iterator
from dataclasses import dataclass, replace

from npuscope.analysis.advice import quick_findings
from npuscope.analysis.advice.findings import retraining_findings
from npuscope.analysis.advice.plan import Plan, is_better, plan_changes
from npuscope.analysis.judge import judge
from npuscope.errors import CancelledError, InputError, ToolError
from npuscope.estimators.options import Options
from npuscope.estimators.run import estimate_graph
from npuscope.graph.decode import decode
from npuscope.graph.edits.rewrite import Edit
from npuscope.graph.edits.trim import Parts
from npuscope.graph.model import Graph
from npuscope.graph.reader import read_graph
from npuscope.graph.sizing import require_sizes
from npuscope.graph.work import macs
from npuscope.graph.writer import rewritten_file
from npuscope.measure.pipeline.folder import listed
from npuscope.measure.pipeline.heads import DETECTORS
from npuscope.optimizer.calibration import calibrate
from npuscope.optimizer.child import in_child
from npuscope.optimizer.data import Data, what_to_give
from npuscope.optimizer.proof import Proof, lacking_kernels, prove, runnable_files
from npuscope.optimizer.samples import divided
from npuscope.optimizer.scaling import LEVELS, plausible_scalings, spans_families
from npuscope.options import DATA, NORMALISE, worded
from npuscope.profile import Notice, Profile
from npuscope.progress import Progress
from npuscope.results.fit import Change
from npuscope.results.optimization import Agreement, Optimization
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
    require_sizes(graph, "optimise")
    target, options = request.target, request.options
    before = _estimate(graph, request, progress)
    progress("Choosing the changes")
    # Nobody should gather samples for a model that would not run even then.
    will_not_run = before.runnable is False and (
        plan_changes(graph, target, options, before, trim=request.trim).profile.runnable is False
    )
    data = _without_wrong_scalings(graph, data, progress)
    calibrator = _Calibrator(graph, data, progress, keep_float=request.keep_float or will_not_run)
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
    # A caveat on the model that was given, such as a wrong conversion, is one on the result.
    caveat = caveat_on("outputs", graph.warnings)
    failures = [each for each in (proof.failure, caveat and caveat.message) if each]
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


def _without_wrong_scalings(graph: Graph, data: Data, progress: Progress) -> Data:
    if not data.scaled:
        return data
    progress("Trying the usual scalings of pixels")
    items = random.Random(0).sample(range(data.samples.count), min(data.samples.count, _ENOUGH_SAMPLES))
    try:
        names = in_child(
            "run the model", progress, plausible_scalings, runnable_files([graph]), data.scaled, items
        )
    except CancelledError:
        raise
    except ToolError:  # calibration or the proof will say why
        return data
    # The tools that make these detectors all scale their pixels down.
    if data.head.kind in DETECTORS and spans_families(names):
        names = [name for name in names if name not in LEVELS]
    return replace(data, scaled={name: data.scaled[name] for name in names})


def _resizing(graph: Graph) -> list[Change]:
    """Reading a model settles its shapes, by `--input-shape` or where the stored ones are wrong."""
    if hashlib.sha256(graph.data).hexdigest() == graph.sha256:
        return []
    return [
        Change(code="stored_shapes", message="Store the shapes that follow from the input's.", exact=True)
    ]


def _estimate(graph: Graph, request: Request, progress: Progress) -> Profile:
    profile = estimate_graph(graph, request.target, request.options, progress, drawn=True)
    profile.findings = quick_findings(graph, request.target, request.options, profile)
    return profile


def _read_back(plan: Plan, name: str) -> Parts:
    model = plan.parts.model
    return replace(plan.parts, model=read_graph(model.data or rewritten_file(model), name))


def _no_remedy(after: Profile) -> list[str]:
    refused = [warning.message for warning in refusals(after.warnings)]
    optimize = worded("`optimize`", "Optimize")
    return (
        [f"The model still cannot run, and {optimize} has no remedy for this.", *refused] if refused else []
    )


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
        if spans_families(self._data.scaled):
            raise InputError(
                f"{model.name} does not say how its pixels are scaled, and its layers do not show it. "
                "A wrong guess would calibrate a wrong model.\n"
                f"Add {NORMALISE} with the scaling that it was trained on: 0..1, -1..1, 0..255, imagenet or MEAN/STD."
            )
        items, _ = divided(self._data.samples.count, calibrating=True, prove_all=self._data.score is not None)
        files = runnable_files(replace(parts, tail=None).chain)
        found = in_child(
            "quantise the model", self._progress, calibrate, files, edit.quantised, self._data.forms, items
        )
        self.used, self.skipped = len(items) - len(found.skipped), found.skipped
        return replace(decode(found.model, model.name), unmodelled=model.unmodelled, data=b"")


def _scalings_text(agreement: Agreement) -> str:
    *others, last = agreement.scalings
    done = "calibrated and proved" if agreement.calibration_samples else "proved"
    return (
        f"The model does not say how its pixels are scaled. Its layers leave {', '.join(others)} and {last} "
        f"possible, so it was {done} for each, and the figures are the worst. {NORMALISE} with the right one "
        "gives a closer result."
    )


def _warnings(plan: Plan, proof: Proof, data: Data, calibrator: _Calibrator) -> Iterator[Notice]:
    yield from (*data.warnings, *proof.warnings)
    rounds, samples = not all(change.exact for change in plan.changes), proof.agreement.samples
    if rounds and proof.agreement.scalings:
        yield Notice(code="proof_adapted", message=_scalings_text(proof.agreement))
    if skipped := sorted((calibrator.skipped | proof.skipped).items()):
        damaged = listed([f"{data.names[item]} ({reason})" for item, reason in skipped])
        yield Notice(code="images_skipped", message=f"Skipped damaged images: {damaged}.")
    if rounds and samples and data.is_seeded:
        message = f"The proof ran on made-up inputs. Add {DATA} to prove the result on real ones."
        yield Notice(code="made_up_inputs", message=message)
    elif rounds and 0 < samples < _ENOUGH_SAMPLES:
        message = f"Too few samples for a sure result: the proof had {samples}. Give about 200."
        yield Notice(code="few_samples", message=message)
    for change in () if calibrator.keeps_float else plan.skipped:
        yield Notice(
            code="more_to_gain", message=f"With {DATA}, one more change would help: {change.message}"
        )

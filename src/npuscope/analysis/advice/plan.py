"""Makes, one after another, the changes that need no retraining. `fit` and `advise` look ahead with it."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

from npuscope.analysis.advice import edges, placement, structure
from npuscope.analysis.advice.lab import FREE_SHARE, Lab, Suggestion, Trial, accelerated
from npuscope.analysis.advice.phrases import kinds_text, tensors_text
from npuscope.analysis.advice.repairs import FIXED_SHAPES, Repair, repairs
from npuscope.analysis.judge import judge, obstacles, room
from npuscope.estimators.options import Options
from npuscope.estimators.run import estimate_graph
from npuscope.graph.edits.constants import with_sized_detections
from npuscope.graph.edits.rewrite import Edit
from npuscope.graph.edits.trim import Parts, split
from npuscope.graph.model import Graph, Operator
from npuscope.graph.shapes import ShapeError
from npuscope.profile import Profile
from npuscope.results.fit import BEST_FIRST, Change, Outlook
from npuscope.targets.schema import Target

Calibrate = Callable[[Parts, Edit], Graph | None]
"""Makes a quantising edit of the model for real. `None` if there are no samples to do it with."""

# How many operators may be estimated again, over all trials.
_MOST_OPERATORS = 30_000
_LEAST_TRIALS = 6
_SIZED_DETECTIONS = Change(
    code="sized_outputs", message="Give the detections' tensors their sizes.", exact=True
)


@dataclass(frozen=True)
class Step:
    changes: list[Change]
    parts: Parts
    """The model after them."""


@dataclass
class Plan:
    parts: Parts
    profile: Profile
    """Modelled, with no compiler."""
    steps: list[Step] = field(default_factory=list)
    needs_data: bool = False
    """Whether a step still has stand-in weights or ranges."""
    skipped: list[Change] = field(default_factory=list)
    """The changes that would help, but for which there were no samples."""

    @property
    def changes(self) -> list[Change]:
        return [change for step in self.steps for change in step.changes]


def plan_changes(
    graph: Graph,
    target: Target,
    options: Options,
    profile: Profile,
    *,
    trim: bool = False,
    calibrate: Calibrate | None = None,
) -> Plan:
    """`profile` is the graph's. Without `calibrate` the result serves only for estimates."""
    return _Planner(graph, target, options, profile, calibrate).run(trim)


def outlook(
    graph: Graph, target: Target, options: Options, profile: Profile, budget_ms: float | None
) -> Outlook | None:
    """What `optimize` would reach. It takes `--trim` only where that gives a better verdict."""
    plan = plan_changes(graph, target, options, profile)
    after = _estimated(plan, target, options, profile)
    flags = []
    if _trimming_may_tell(plan, after, budget_ms):
        trimmed = plan_changes(graph, target, options, profile, trim=True)
        shorter = _estimated(trimmed, target, options, profile)
        with_trim, without = (BEST_FIRST.index(judge(each, budget_ms).verdict) for each in (shorter, after))
        if with_trim < without:
            plan, after, flags = trimmed, shorter, ["--trim"]
    if not plan.steps or not is_better(profile, after):
        return None
    verdict, reason, _ = judge(after, budget_ms)
    return Outlook(
        engine=after.engine or "cpu",
        accelerator=after.accelerator,
        runnable=after.runnable,
        latency=after.latency,
        memory=after.memory,
        verdict=verdict,
        reason=reason,
        changes=plan.changes,
        needs_data=plan.needs_data,
        flags=_flags(graph, target, options) + flags,
        warnings=after.warnings,
    )


def is_better(before: Profile, after: Profile) -> bool:
    """Whether changes that our model of a chip likes are any gain in the eyes of its compiler."""
    is_compiled = "vendor" in (before.latency.basis, after.latency.basis)
    if not (is_compiled and before.runnable and before.memory.fits and before.latency.ms):
        return True
    return (after.latency.ms or 0) <= before.latency.ms * (1 + FREE_SHARE)


def _estimated(plan: Plan, target: Target, options: Options, before: Profile) -> Profile:
    return estimate_graph(plan.parts.model, target, options) if plan.steps else before


def _flags(graph: Graph, target: Target, options: Options) -> list[str]:
    """Those that set the model and the chip up as they are here."""
    engine = target.resolve_engine(options.engine)
    given = {
        "--engine": engine != target.resolve_engine(None) and engine,
        "--threads": options.threads > 1 and options.threads,
        "--reserve": options.reserve_bytes is not None and str(options.reserve_bytes),
        "--clock": options.clock_hz and f"{options.clock_hz / 1e6:g}MHz",
        "--sram": options.sram_bytes,
        "--weights": options.weights != "auto" and options.weights,
        "--arena": options.arena != "auto" and options.arena,
        "--signature": graph.signature,
    }
    pairs = [*given.items(), *(("--input-shape", shape) for shape in graph.input_shapes)]
    return [word for flag, value in pairs if value for word in (flag, str(value))]


def _trimming_may_tell(plan: Plan, profile: Profile, budget_ms: float | None) -> bool:
    """A bound that needs no estimate: would the verdict be better if the model's two ends cost nothing?"""
    verdict, memory, latency = judge(profile, budget_ms).verdict, profile.memory, profile.latency
    if verdict == "pass" or (memory.weights_bytes or 0) > (memory.flash_limit_bytes or math.inf):
        return False
    main = plan.parts.model.main
    ends = structure.leading(main, edges.converts_input)
    ends += structure.trailing(main, lambda operator: not structure.is_learned(operator))
    indices = {operator.index for operator in ends}
    kept = [node for node in profile.nodes if indices.isdisjoint(node.operators)]
    kept_bytes, all_bytes = (
        max((x.live_bytes or 0 for x in nodes), default=0) for nodes in (kept, profile.nodes)
    )
    lacks_room = room(profile).verdict != "pass"
    if not ends or kept_bytes > (memory.ram_limit_bytes or 0):
        return False
    if lacks_room and profile.runnable and kept_bytes == all_bytes:
        return False
    if budget_ms is None:
        return True
    # A failure gives way once the range reaches the budget, and a close call once all of it does.
    edge_ms = latency.low_ms if verdict == "fail" else latency.high_ms
    share = edge_ms / latency.ms if edge_ms and latency.ms else 1
    return share * sum(node.ms or 0 for node in kept) <= budget_ms


class _Planner:
    def __init__(
        self, graph: Graph, target: Target, options: Options, profile: Profile, calibrate: Calibrate | None
    ) -> None:
        self._target, self._options, self._calibrate = target, replace(options, compile=False), calibrate
        trials = max(_LEAST_TRIALS, _MOST_OPERATORS // max(len(graph.main.operators), 1))
        self._plan = Plan(Parts(graph), profile)
        self._lab = Lab(graph, target, self._options, profile, trials=trials)

    def run(self, trim: bool) -> Plan:
        is_mcu = self._target.kind == "mcu"
        dtypes = self._lab.graph.main.dtypes
        if "float32" in dtypes:
            self._take_first(placement.float_layers(self._lab), self._is_worth_quantising)
        if "int16" in dtypes:
            self._take_first(placement.wide_layers(self._lab), self._is_worth)
        if "uint8" in dtypes:
            # An MCU's CPU has no uint8 kernels, and may get more layers than we expect.
            self._take_first(
                placement.unsigned_layers(self._lab), lambda *both: is_mcu or self._is_worth(*both)
            )
        self._repair()
        if trim:
            self._trim()
        while self._take_first(placement.mended_fallbacks(self._lab, retraining=False), self._is_worth):
            pass
        if self._calibrate and (is_mcu or self._lab.profile.runnable is None):
            self._spare_the_converter()
        return self._plan

    def _gains(self, trial: Trial) -> bool:
        """Memory is worth time only where it is short."""
        lab = self._lab
        if lab.gain_bytes(trial) and (lab.gain_ms(trial) >= 0 or obstacles(lab.profile.warnings)):
            return True
        return lab.gain_ms(trial) >= FREE_SHARE * lab.total_ms

    def _is_worth(self, trial: Trial, change: Change) -> bool:
        """A change that rounds must gain enough to matter."""
        return change.exact or self._gains(trial)

    def _is_worth_quantising(self, trial: Trial, _: Change) -> bool:
        """Narrow weights in a float model, which an MCU refuses, are better off in int8 than in float32."""
        lab = self._lab
        is_narrow = any(
            tensor.dtype in ("float16", "int8", "int4")
            for operator in lab.refused(lab.graph.main.operators)
            for tensor in operator.constants
        )
        shrinks = lab.profile.memory.fits is False and trial.edit.graph.size_bytes < lab.graph.size_bytes
        return self._gains(trial) or is_narrow or shrinks

    def _take_first(
        self, suggestions: Iterator[Suggestion], is_worth: Callable[[Trial, Change], bool]
    ) -> bool:
        with suppress(ShapeError):  # the edit would need more weights than it is sane to make
            for suggestion in suggestions:
                trial, change = suggestion.trial, suggestion.change
                if trial and change and is_worth(trial, change) and self._take(trial, change):
                    self._repair()
                    return True
        return False

    def _take(self, trial: Trial, change: Change) -> bool:
        edit = trial.before_repairs or trial.edit
        real = self._calibrate(self._plan.parts, edit) if self._calibrate and edit.quantised else None
        if edit.has_stand_ins and real is None:
            if self._calibrate:
                if change not in self._plan.skipped:
                    self._plan.skipped.append(change)
                return False
            self._plan.needs_data = True
        is_as_tried = (
            real is None and trial.before_repairs is None and self._lab.profile.latency.basis != "vendor"
        )
        self._add([change], real or edit.graph)
        self._estimate(trial.profile if is_as_tried else None)
        return True

    def _add(self, changes: list[Change], model: Graph) -> None:
        plan = self._plan
        was_open, is_open = (any(x.signature for x in each.main.inputs) for each in (plan.parts.model, model))
        if was_open and not is_open and FIXED_SHAPES not in changes:
            changes = [*changes, FIXED_SHAPES]
        plan.parts = replace(plan.parts, model=model)
        plan.steps.append(Step(changes, plan.parts))

    def _estimate(self, known: Profile | None = None) -> None:
        model = self._plan.parts.model
        self._plan.profile = known or estimate_graph(model, self._target, self._options)
        self._lab = Lab(model, self._target, self._options, self._plan.profile, trials=self._lab.trials_left)

    def _repair(self) -> None:
        lab = self._lab
        if not lab.profile.runnable:
            self._add_repairs(repairs(lab.graph, self._target, accelerated(lab.profile)))

    def _add_repairs(self, found: Iterable[Repair]) -> None:
        for repair in found:
            self._add(repair.changes, repair.edit.graph)
        if self._plan.parts.model is not self._lab.graph:
            self._estimate()

    def _spare_the_converter(self) -> None:
        """NXP's converter may leave to the CPU what we give the NPU. An exact repair that costs nothing is made."""
        lab = self._lab
        found = list(repairs(lab.graph, self._target, ()))
        if found and all(change.exact for repair in found for change in repair.changes):
            after = estimate_graph(found[-1].edit.graph, self._target, self._options)
            if len(after.fallbacks) <= len(lab.profile.fallbacks):
                self._add_repairs(found)
        if self._target.kind == "mcu" and (edit := with_sized_detections(self._lab.graph)):
            self._add_repairs([Repair([_SIZED_DETECTIONS], edit)])

    def _trim(self) -> None:
        lab = self._lab
        suggested = [
            each
            for each in (*edges.postprocessing(lab), *edges.conversions(lab))
            if each.trial and (self._gains(each.trial) or edges.in_the_way(lab, each.operators))
        ]
        cuts = [*(each.operators for each in suggested), *edges.plain_conversions(lab)]
        if cut := edges.together(lab, cuts):
            self._plan.parts = parts = split(lab.graph, cut)
            self._plan.steps.append(Step([_trimming(parts, lab.slowest_first(cut))], parts))
            self._estimate()


def _trimming(parts: Parts, cut: Sequence[Operator]) -> Change:
    main = parts.model.main
    ends = [f"takes {tensors_text(main.inputs)}"] if parts.head else []
    ends += [f"returns {tensors_text(main.outputs)}"] if parts.tail else []
    message = f"Cut {kinds_text(cut)} from its ends, so that the model {' and '.join(ends)}."
    return Change(code="trim", message=message, exact=True)

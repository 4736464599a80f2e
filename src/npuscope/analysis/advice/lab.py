"""Estimates edited copies of a model, and compares them with the model as it is."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

from npuscope.analysis.advice.repairs import refused, repairs
from npuscope.analysis.judge import judge
from npuscope.estimators.neutron.support import fewest_fallbacks
from npuscope.estimators.options import Converters, Options
from npuscope.estimators.refusal import Problem
from npuscope.estimators.run import estimate_graph
from npuscope.estimators.scenario import prepare
from npuscope.graph.edits.rewrite import Edit
from npuscope.graph.model import Graph, Operator
from npuscope.graph.precision import is_float_model
from npuscope.profile import Latency, Node, Profile
from npuscope.results.fit import Change
from npuscope.targets.schema import Accelerator, Target

# Smaller gains are lost in an estimate's error, or are not worth the work.
FREE_SHARE = 0.02
RETRAINING_SHARE = 0.05
_LEAST_BYTES = 1024
_NOTABLE_ARENA_SHARE = 0.05


@dataclass(frozen=True)
class Trial:
    """An edit, and how the edited model would run."""

    edit: Edit
    profile: Profile
    handoff_ms: float
    before_repairs: Edit | None = None
    """The edit as it was given, where the runtime would refuse what it left."""

    @property
    def ms(self) -> float:
        return _known_ms(self.profile)


@dataclass(frozen=True)
class Suggestion:
    code: str
    message: str
    operators: Sequence[Operator]
    trial: Trial | None
    """`None` for a fault that no edit of ours mends, which is reported with no gain."""
    needs_retraining: bool = False
    saves: Collection[Literal["time", "arena", "flash"]] = ("time", "arena")
    """The gains that count. Any narrower model is faster, so time is left out where it is not the aim."""
    fallbacks: Sequence[Operator] = ()
    """The CPU fallbacks that it ends."""
    change: Change | None = None
    """What `optimize` says of it, if that can make it."""


def _known_ms(profile: Profile) -> float:
    """The total, or its known part."""
    return profile.latency.ms or profile.latency.lower_bound_ms or 0.0


def accelerated(profile: Profile) -> set[int]:
    """The operators that need no CPU kernel."""
    return {index for node in profile.nodes if node.unit != "cpu" for index in node.operators}


def _handoff_ms(nodes: Iterable[Node]) -> float:
    return sum(node.handoff_ms or 0 for node in nodes)


class Lab:
    """`trials` bounds the work: once they are spent, `attempt` gives `None`.

    `is_converted` says that `profile` has the placement of the user's own conversion.
    """

    def __init__(
        self,
        graph: Graph,
        target: Target,
        options: Options,
        profile: Profile,
        *,
        trials: int,
        is_converted: bool = False,
    ) -> None:
        self.graph, self.target, self.profile = graph, target, profile
        self.total_ms = _known_ms(profile)
        self.handoff_ms = _handoff_ms(profile.nodes)
        self.peak_bytes = max(node.live_bytes or 0 for node in profile.nodes)
        self.is_float_model = target.resolve_engine(options.engine) == "npu" and is_float_model(graph.main)
        self.is_compiled = is_converted or profile.latency.basis == "vendor"
        self.trials_left = trials
        self._options = options
        self._nodes = {index: node for node in profile.nodes for index in node.operators}

    @property
    def accelerator(self) -> Accelerator | None:
        return self.target.accelerator(self.target.resolve_engine(self._options.engine))

    @property
    def can_compile(self) -> bool:
        """Whether a vendor's compiler would give better figures for an edit than our model of it."""
        if self.profile.latency.basis == "vendor":
            return True
        return self.is_float_model and self._options.compile

    @property
    def arena_matters(self) -> bool:
        memory = self.profile.memory
        is_notable = (memory.arena_bytes or 0) >= _NOTABLE_ARENA_SHARE * (memory.ram_limit_bytes or 0)
        return self.target.kind == "mcu" or is_notable

    def weights_in_flash(self, graph: Graph) -> bool:
        """Whether an MCU's NPU would read this model's weights from flash."""
        return self.accelerator is not None and prepare(graph, self.target, self._options).weights_in_flash

    def node(self, operator: Operator) -> Node:
        return self._nodes[operator.index]

    def spent_ms(self, operators: Iterable[Operator]) -> float:
        return sum(self.node(operator).ms or 0 for operator in operators)

    def slowest_first(self, operators: Iterable[Operator]) -> list[Operator]:
        return sorted(operators, key=lambda operator: -self.spent_ms([operator]))

    def fallbacks(self, operators: Iterable[Operator]) -> list[Operator]:
        """Those that run on the CPU while an accelerator runs others."""
        return [each for each in operators if self.profile.engine != "cpu" and self.node(each).unit == "cpu"]

    def untimed(self, operators: Iterable[Operator]) -> list[Operator]:
        return [operator for operator in operators if self.node(operator).ms is None]

    def refused(self, operators: Iterable[Operator]) -> list[Operator]:
        """Those that the runtime will not run."""
        return [operator for operator in operators if operator in self._refused]

    @property
    def foreign(self) -> list[Operator]:
        """The operators that were compiled for another accelerator. Only the original file is a remedy."""
        return [
            operator for operator, problem in self._refused.items() if problem.code == "other_accelerator"
        ]

    @cached_property
    def disputed(self) -> set[Operator]:
        """The fallbacks that another release of NXP's converter may put on the Neutron."""
        npu, main = self.accelerator, self.graph.main
        if npu is None or npu.family != "neutron" or self.is_float_model:
            return set()
        reasons = [self.node(operator).fallback_reason for operator in main.operators]
        fewest = fewest_fallbacks(main, npu, reasons)
        return {each for each in main.operators if reasons[each.index] and not fewest[each.index]}

    def passes_with_assumed_converter(self, budget_ms: float | None) -> bool:
        return (
            not self.is_compiled and judge(self._modelled(self.graph, "assumed"), budget_ms).verdict == "pass"
        )

    def attempt(self, edit: Edit | None, converters: Converters | None = None) -> Trial | None:
        """Estimates an edit, with the repairs that it would need, and without any compiler."""
        if edit is None or self.trials_left <= 0:
            return None
        self.trials_left -= 1
        given, after = edit, self._modelled(edit.graph, converters)
        if after.runnable is False and self.profile.runnable is not False:
            for repair in repairs(edit.graph, self.target, accelerated(after)):
                edit = edit.then(repair.edit)
            after = after if edit is given else self._modelled(edit.graph, converters)
            if after.runnable is False:
                return None
        correction_ms, handoff_correction_ms = self._corrections_ms(edit, after)
        if correction_ms:
            scale = 1 + correction_ms / _known_ms(after)
            times = after.latency.model_dump(include={"ms", "low_ms", "high_ms", "lower_bound_ms"})
            after.latency = Latency(basis="modelled", **{key: ms and ms * scale for key, ms in times.items()})
        return Trial(
            edit, after, _handoff_ms(after.nodes) + handoff_correction_ms, None if edit is given else given
        )

    def compiled(self, trial: Trial) -> Trial:
        """The trial with the compiler's figures, if it takes the edited model."""
        after = estimate_graph(trial.edit.graph, self.target, self._options)
        is_compiled = after.latency.basis == "vendor"
        return replace(trial, profile=after, handoff_ms=_handoff_ms(after.nodes)) if is_compiled else trial

    def ends_a_fallback(self, trial: Trial) -> bool:
        return len(trial.profile.fallbacks) < len(self.profile.fallbacks)

    def gain_ms(self, trial: Trial) -> float:
        return self.total_ms - trial.ms

    def gain_bytes(self, trial: Trial) -> int:
        """The arena saved, or 0 if that is too little to matter."""
        before, after = self.profile.memory, trial.profile.memory
        gain = (before.arena_bytes or 0) - (after.arena_bytes or 0)
        is_notable = gain >= max(_LEAST_BYTES, RETRAINING_SHARE * (before.arena_bytes or 0))
        return gain if self.arena_matters and (is_notable or (after.fits and not before.fits)) else 0

    def is_worth_retraining(self, gain_bytes: int) -> bool:
        """A model that has room is not retrained for a sliver of the chip's RAM."""
        limit_bytes = self.profile.memory.ram_limit_bytes or 0
        return judge(self.profile, None).verdict != "pass" or gain_bytes >= _NOTABLE_ARENA_SHARE * limit_bytes

    def _modelled(self, graph: Graph, converters: Converters | None = None) -> Profile:
        options = replace(self._options, compile=False, converters=converters or self._options.converters)
        return estimate_graph(graph, self.target, options)

    @cached_property
    def _refused(self) -> dict[Operator, Problem]:
        if self.profile.runnable:
            return {}
        return {
            each.operator: each.problem
            for each in refused(self.graph, self.target, accelerated(self.profile))
        }

    @cached_property
    def _modelled_nodes(self) -> list[Node]:
        return self._modelled(self.graph).nodes

    def _corrections_ms(self, edit: Edit, after: Profile) -> tuple[float, float]:
        """What to add to the total and to the hand-offs where the model's own estimate came from a compiler.

        Each layer keeps the ratio of the compiler's time to our model's.
        """
        if not self.is_compiled or not _known_ms(after):
            return 0.0, 0.0
        layers_ms, handoffs_ms = sum(node.ms or 0 for node in self.profile.nodes if not node.operators), 0.0
        for origin, now in zip(edit.origins, after.nodes, strict=False):
            if origin >= 0 and (was := self._modelled_nodes[origin]).unit == now.unit:
                real = self._nodes[origin]
                growth = _own_ms(now) / _own_ms(was) if _own_ms(was) else 1.0
                layers_ms += (_own_ms(real) - _own_ms(was)) * growth
                handoffs_ms += (real.handoff_ms or 0) - (was.handoff_ms or 0)
        return max(layers_ms + handoffs_ms, -0.9 * _known_ms(after)), handoffs_ms


def _own_ms(node: Node) -> float:
    return (node.ms or 0) - (node.handoff_ms or 0)

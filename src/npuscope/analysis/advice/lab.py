"""Estimates edited copies of a model, and compares them with the model as it is."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from npuscope.estimators.options import Options
from npuscope.estimators.run import estimate_graph
from npuscope.graph.edits.rewrite import Edit
from npuscope.graph.model import Graph, Operator
from npuscope.profile import Latency, Node, Profile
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
    saves_time: bool = True
    """False where time is not the aim: any narrower model is faster, which says nothing."""
    saves_flash: bool = False
    """Whether the bytes that count are the file's rather than the arena's."""


def _known_ms(profile: Profile) -> float:
    """The total, or its known part."""
    return profile.latency.ms or profile.latency.lower_bound_ms or 0.0


class Lab:
    """`trials` bounds the work: once they are spent, `attempt` gives `None`."""

    def __init__(
        self, graph: Graph, target: Target, options: Options, profile: Profile, *, trials: int
    ) -> None:
        self.graph, self.target, self.profile = graph, target, profile
        self.total_ms = _known_ms(profile)
        self.trials_left = trials
        self._options = options
        self._nodes = {index: node for node in profile.nodes for index in node.operators}

    @property
    def accelerator(self) -> Accelerator | None:
        engine = self.target.resolve_engine(self._options.engine)
        return {"npu": self.target.npu, "gpu": self.target.gpu, "cpu": None}[engine]

    @property
    def can_compile(self) -> bool:
        """Whether a vendor's compiler would give better figures for an edit than our model of it."""
        if self.profile.latency.basis == "vendor":
            return True
        is_float = any(warning.code == "float_model" for warning in self.profile.warnings)
        return is_float and self._options.compile and self.accelerator is not None

    @property
    def arena_matters(self) -> bool:
        memory = self.profile.memory
        is_notable = (memory.arena_bytes or 0) >= _NOTABLE_ARENA_SHARE * (memory.ram_limit_bytes or 0)
        return self.target.kind == "mcu" or is_notable

    def node(self, operator: Operator) -> Node:
        return self._nodes[operator.index]

    def spent_ms(self, operators: Iterable[Operator]) -> float:
        return sum(self.node(operator).ms or 0 for operator in operators)

    def attempt(self, edit: Edit | None) -> Trial | None:
        """Estimates an edit without any compiler."""
        if edit is None or self.trials_left <= 0:
            return None
        self.trials_left -= 1
        after = self._modelled(edit.graph)
        if correction_ms := self._correction_ms(edit, after):
            scale = 1 + correction_ms / _known_ms(after)
            times = after.latency.model_dump(include={"ms", "low_ms", "high_ms", "lower_bound_ms"})
            after.latency = Latency(basis="modelled", **{key: ms and ms * scale for key, ms in times.items()})
        return Trial(edit, after)

    def compiled(self, trial: Trial) -> Trial:
        """The trial with the compiler's figures, if it takes the edited model."""
        after = estimate_graph(trial.edit.graph, self.target, self._options)
        return Trial(trial.edit, after) if after.latency.basis == "vendor" else trial

    def gain_ms(self, trial: Trial) -> float:
        return self.total_ms - trial.ms

    def gain_bytes(self, trial: Trial) -> int:
        """The arena saved, or 0 if that is too little to matter."""
        before, after = self.profile.memory, trial.profile.memory
        gain = (before.arena_bytes or 0) - (after.arena_bytes or 0)
        is_notable = gain >= max(_LEAST_BYTES, RETRAINING_SHARE * (before.arena_bytes or 0))
        return gain if self.arena_matters and (is_notable or (after.fits and not before.fits)) else 0

    def _modelled(self, graph: Graph) -> Profile:
        return estimate_graph(graph, self.target, replace(self._options, compile=False))

    @cached_property
    def _modelled_nodes(self) -> list[Node]:
        return self._modelled(self.graph).nodes

    def _correction_ms(self, edit: Edit, after: Profile) -> float:
        """Where the estimate came from a compiler, each layer keeps the ratio of its time to our model's."""
        if self.profile.latency.basis != "vendor" or not _known_ms(after):
            return 0.0
        correction = sum(node.ms or 0 for node in self.profile.nodes if not node.operators)
        for origin, now in zip(edit.origins, after.nodes, strict=False):
            if origin >= 0 and (was := self._modelled_nodes[origin]).unit == now.unit:
                real = self._nodes[origin]
                growth = _own_ms(now) / _own_ms(was) if _own_ms(was) else 1.0
                correction += ((real.ms or 0) - (was.ms or 0)) * growth
        return max(correction, -0.9 * _known_ms(after))


def _own_ms(node: Node) -> float:
    return (node.ms or 0) - (node.handoff_ms or 0)

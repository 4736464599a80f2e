"""The cost of operators on a chip's CPU, control flow included."""

from dataclasses import dataclass, field

from npuscope.estimators.cost import Cost, Prices, Step, work
from npuscope.estimators.tflite_micro import cost as micro
from npuscope.estimators.tflite_micro.kernels import KERNELS
from npuscope.estimators.xnnpack import cost as xnnpack
from npuscope.graph.control import callees, loop_trips
from npuscope.graph.model import Graph, Operator
from npuscope.graph.operators import Kind, kind_of
from npuscope.targets.schema import Target


@dataclass
class CpuModel:
    graph: Graph
    target: Target
    threads: int = 1
    places: micro.Places = field(default_factory=micro.Places)
    _bodies: dict[int, tuple[Cost, str | None]] = field(default_factory=dict)

    def step(self, operator: Operator, fallback_reason: str | None = None) -> Step:
        cost, unknown = self._cost(operator)
        if unknown and not cost:
            cost = work("cpu", cycles_per_operator=1)
        return Step(operator, "cpu", serial=cost, fallback_reason=fallback_reason, unknown=unknown)

    def _cost(self, operator: Operator) -> tuple[Cost, str | None]:
        """The known cost, and why that is not all, if it is not."""
        if operator.op in ("IF", "WHILE", "CALL_ONCE"):
            cost, unknown = self._control_flow(operator)
            return cost + work("cpu", cycles_per_operator=1), unknown
        is_micro = self.target.cpu.family == "cmsis-nn"
        if is_micro and operator.op in KERNELS:
            known = micro.operator_cost(operator, self.graph, self.target, self.places)
        elif operator.is_custom and kind_of(operator) is not Kind.DETECT:
            origin = "TensorFlow (Flex)" if operator.op.startswith("Flex") else "custom"
            return Cost(), f"{operator.op} is a {origin} operator"
        elif is_micro:
            return Cost(), f"TFLite Micro has no kernel for {operator.op}"
        else:
            known = xnnpack.operator_cost(operator, self.target, self.threads)
        return (Cost(), f"{operator.op} has no cost model") if known is None else (known, None)

    def _control_flow(self, operator: Operator) -> tuple[Cost, str | None]:
        if operator.op == "CALL_ONCE":
            return Cost(), None  # its body runs in the first inference only
        called = [self._subgraph(index) for index in callees(operator)]
        if operator.op == "IF":
            unknown = called[0][1] or called[1][1]
            # A latency must cover the slower branch; a lower bound can count only on the faster.
            choose = min if unknown else max
            return choose((cost for cost, _ in called), key=Prices(self.target).ms), unknown
        (condition, unknown), (each, unknown_inside) = called
        trips = loop_trips(self.graph, operator)
        if trips is None:
            return condition, "WHILE has an unknown trip count"
        return condition * (trips + 1) + each * trips, unknown or unknown_inside

    def _subgraph(self, index: int) -> tuple[Cost, str | None]:
        """The reader has refused calls that go in a circle, or too deep."""
        if index not in self._bodies:
            costs = [self._cost(operator) for operator in self.graph.subgraphs[index].operators]
            unknown = next((reason for _, reason in costs if reason), None)
            self._bodies[index] = sum((cost for cost, _ in costs), Cost()), unknown
        return self._bodies[index]

"""What a model that the CPU splits may take with the Vela of NXP's images of 2023.

The two such models that were timed on those images, UltraFace and MoveNet, took over twice our figure. Vela 3.7 differs
from 5.2 mostly on their element-wise work with few channels, such as the decoding of boxes.
"""

from collections.abc import Sequence

from npuscope.estimators.cost import Prices, Step
from npuscope.estimators.scenario import Scenario
from npuscope.graph.operators import Kind, kind_of
from npuscope.graph.partitions import partitions
from npuscope.profile import Notice
from npuscope.targets.schema import CALIBRATED
from npuscope.units import format_estimate

# The NPU lays a tensor out in bricks of this many channels.
_BRICK_CHANNELS = 16
# Counted: Vela 3.7's cycles over 5.2's, for UltraFace's SOFTMAX, CONCATENATION, MUL and QUANTIZE.
_NARROW_SLOWDOWN = 7.7
# UltraFace's measured time over our figure, which is the worst seen.
_MOST_SLOWDOWN = 2.25


def old_vela_ms(scenario: Scenario, steps: Sequence[Step]) -> float | None:
    """None unless the model is split. A calibration is of one known release."""
    npu, main = scenario.accelerator, scenario.graph.main
    if npu is None or npu.family != "ethos-u" or scenario.target.source.startswith(CALIBRATED):
        return None
    on_npu = [step.unit == "npu" for step in steps[: len(main.operators)]]
    if scenario.graph.compilation or len(partitions(main, on_npu)) < 2:
        return None
    prices = Prices(scenario.target)
    total_ms, narrow_ms = prices.total_ms(steps), prices.total_ms(filter(_is_narrow, steps))
    return min(total_ms + (_NARROW_SLOWDOWN - 1) * narrow_ms, _MOST_SLOWDOWN * total_ms)


def _is_narrow(step: Step) -> bool:
    operator = step.operator
    if step.unit != "npu" or operator is None or kind_of(operator) is Kind.MATMUL:
        return False
    return any(0 < sum(tensor.shape[-1:]) < _BRICK_CHANNELS for tensor in operator.data_inputs)


def old_vela_note(ms: float) -> Notice:
    message = (
        "The CPU splits this model into several NPU calls. With the Vela of NXP's 2023 images it may take about "
        f"{format_estimate(ms)}, which the range covers. Compile it with a current Vela."
    )
    return Notice(code="older_runtime", message=message)

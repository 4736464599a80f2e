"""The geometry of convolutions, pools and matrix products, and the path through CMSIS-NN that it selects."""

from typing import Literal, NamedTuple

from npuscope.estimators.tflite_micro.kernels import data_type, source_of
from npuscope.graph import schema
from npuscope.graph.model import Operator, Tensor
from npuscope.graph.operators import Role, operand

_LONGEST_COUNTED = 4096
# CMSIS-NN's REVERSE_TCOL_EFFICIENT_THRESHOLD.
_SHALLOW_CHANNELS = 16


class Axis(NamedTuple):
    """A window's travel along the height or the width. In a transposed convolution it travels the output."""

    size: int
    steps: int
    kernel: int
    stride: int
    dilation: int
    is_padded: bool

    @property
    def padding(self) -> int:
        """Before the first element."""
        reach = (self.steps - 1) * self.stride + (self.kernel - 1) * self.dilation + 1
        return max(0, reach - self.size) // 2 if self.is_padded else 0

    @property
    def taps_inside(self) -> int:
        """The taps of all steps that miss the padding."""
        if self.kernel > _LONGEST_COUNTED:
            return self.steps * min(self.kernel, self.size)
        padding, total = self.padding, 0
        for tap in range(self.kernel):
            offset = tap * self.dilation - padding
            first, last = -(offset // self.stride), (self.size - 1 - offset) // self.stride
            total += max(0, min(last, self.steps - 1) - max(first, 0) + 1)
        return total


class Window(NamedTuple):
    source: Tensor
    output: Tensor
    down: Axis
    across: Axis
    depth: int
    """The input channels that each output reads."""

    @property
    def batch(self) -> int:
        return self.output.shape[0]

    @property
    def filters(self) -> int:
        return self.output.shape[3]

    @property
    def groups(self) -> int:
        return max(1, self.source.shape[3] // self.depth)

    @property
    def pixels(self) -> int:
        """The positions of the window."""
        return self.batch * self.down.steps * self.across.steps

    @property
    def taps(self) -> int:
        return self.down.kernel * self.across.kernel

    @property
    def taps_inside(self) -> int:
        return self.batch * self.down.taps_inside * self.across.taps_inside

    @property
    def rows_inside(self) -> int:
        """The rows of the window that miss the padding, over all its positions."""
        return self.batch * self.down.taps_inside * self.across.steps

    @property
    def is_dilated(self) -> bool:
        return self.down.dilation > 1 or self.across.dilation > 1

    @property
    def is_pointwise(self) -> bool:
        return self.taps == 1 and not self.is_dilated

    @property
    def depthwise_loop(self) -> Literal["3x3", "gathered", "fours", "plain"]:
        """The loop of an int8 depthwise convolution."""
        multiplier = self.filters // self.source.shape[3]
        if self.batch > 1 or self.is_dilated:
            return "plain"
        if multiplier == 1:
            return "3x3" if self.down.kernel == self.across.kernel == 3 else "gathered"
        return "fours" if multiplier % 4 == 0 else "plain"

    @property
    def is_reversed(self) -> bool:
        """Whether an int8 transposed convolution runs as an ordinary one, with its filter turned round."""
        return max(self.down.stride, self.across.stride) <= 2 and self.depth > _SHALLOW_CHANNELS


def window_of(operator: Operator) -> Window:
    source, weights = source_of(operator), operand(operator, Role.WEIGHTS)
    output, options = operator.outputs[0], operator.options
    kernel = weights.shape[1:3] if weights else (options["filterHeight"], options["filterWidth"])
    travelled, steps = (output, source) if operator.op == "TRANSPOSE_CONV" else (source, output)
    down, across = (
        Axis(
            travelled.shape[at + 1],
            steps.shape[at + 1],
            kernel[at],
            options[f"stride{side}"],
            options.get(f"dilation{side}Factor", 1),
            options.get("padding", schema.SAME) == schema.SAME,
        )
        for at, side in enumerate("HW")
    )
    depth = weights.shape[3] if weights and operator.op != "DEPTHWISE_CONV_2D" else 1
    return Window(source, output, down, across, depth)


def transposed_operands(operator: Operator) -> list[Tensor]:
    """The operands of a BATCH_MATMUL that its kernel copies, to turn them round."""
    turned = (operator.options.get("adjX"), not operator.options.get("adjY"))
    return [
        tensor for tensor, is_turned in zip(operator.inputs, turned, strict=False) if tensor and is_turned
    ]


def runs_as_pointwise(dense: Operator) -> bool:
    """Whether a FULLY_CONNECTED takes the loop of a 1x1 convolution."""
    weights = operand(dense, Role.WEIGHTS)
    is_int8 = weights is not None and data_type(dense) == weights.dtype == "int8"
    return bool(weights and is_int8 and len(dense.outputs[0].shape) > 2 and weights.shape[-1] % 4 == 0)

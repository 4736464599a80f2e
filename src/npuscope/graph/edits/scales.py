"""Chooses the scale and zero point of each tensor that becomes int8."""

from collections.abc import Collection, Mapping

import numpy as np

from npuscope.graph.model import Operator, Quantisation, Subgraph, Tensor
from npuscope.graph.operators import BUILTINS, Role, fused_activation, operands

Ranges = Mapping[int, tuple[float, float]]
"""The real values that each tensor must hold, by its index."""

_FIXED = {
    "LOGISTIC": (1 / 256, -128),
    "SOFTMAX": (1 / 256, -128),
    "LOG_SOFTMAX": (1 / 16, 127),
    "TANH": (1 / 128, 0),
    "L2_NORMALIZATION": (1 / 128, 0),
}
_RECTIFIERS = ("RELU", "RELU6", "RELU_0_TO_1")
_STAND_IN = (-6.0, 8.0)
_NARROWEST_RANGE = 1e-6


def fixed_scale(op: str) -> Quantisation | None:
    """What the int8 kernel requires of its output."""
    return Quantisation(_FIXED[op][:1], (int(_FIXED[op][1]),)) if op in _FIXED else None


def signed(tensor: Tensor) -> Quantisation:
    """The int8 quantisation with the very values of a uint8 tensor's."""
    assert tensor.quantisation
    return Quantisation(tensor.quantisation.scales[:1], (tensor.quantisation.zero_points[0] - 128,))


def covering(low: float, high: float, *, is_symmetric: bool = False) -> Quantisation:
    low, high = min(low, 0), max(high, 0)
    if is_symmetric:
        return Quantisation((float(np.float32(max(-low, high, _NARROWEST_RANGE) / 127)),), (0,))
    scale = float(np.float32(max(high - low, _NARROWEST_RANGE) / 255))
    return Quantisation((scale,), (round(-low / scale) - 128,))


class Scales:
    """Tensors that are joined by kernels that cannot rescale share one scale, which covers them all."""

    def __init__(self, main: Subgraph, chosen: Collection[Operator], ranges: Ranges) -> None:
        self._main, self._ranges = main, ranges
        self._groups: dict[Tensor, set[Tensor]] = {}
        self._symmetric: set[Tensor] = set()
        self.has_guessed = False
        """Whether a scale was asked for that only samples can give."""
        for operator in chosen:
            data = [tensor for tensor in operands(operator, Role.DATA) if not self._is_constant(tensor)]
            if operator.op == "BATCH_MATMUL":  # a Neutron wants the two zero points equal
                self._symmetric.update(data)
            elif BUILTINS[operator.op].int8 == "keeps":
                self._join([*data, *operator.outputs])

    def of(self, tensor: Tensor) -> Quantisation:
        if tensor.dtype == "uint8":
            return signed(tensor)
        group = self._groups.get(tensor, {tensor})
        sources = [each for each in group if not self._adds_nothing(each)]
        lows, highs = zip(*map(self._range, sources or group), strict=True)
        return covering(min(lows), max(highs), is_symmetric=not self._symmetric.isdisjoint(group))

    def largest(self, tensor: Tensor) -> float:
        return max(map(abs, self._range(tensor)))

    def _join(self, tensors: list[Tensor]) -> None:
        group, *others = sorted((self._groups.get(each, {each}) for each in tensors), key=len, reverse=True)
        for other in others:
            group |= other
            self._groups.update(dict.fromkeys(other, group))
        self._groups.update(dict.fromkeys(tensors, group))

    def _is_constant(self, tensor: Tensor) -> bool:
        maker = self._main.producers.get(tensor.index)
        return tensor.is_constant or (
            maker is not None and maker.op == "DEQUANTIZE" and not maker.data_inputs
        )

    def _adds_nothing(self, tensor: Tensor) -> bool:
        """Whether the tensors that it is made of cover it, so that it needs no range of its own."""
        maker = self._main.producers.get(tensor.index)
        readers = {reader.op for reader in self._main.consumers.get(tensor.index, ())}
        # PyTorch's max pooling pads with the lowest float, for which the lowest level serves as well.
        if maker and maker.op == "PADV2" and readers == {"MAX_POOL_2D"} and tensor not in self._main.outputs:
            return True
        data = operands(maker, Role.DATA) if maker else []
        return (
            tensor.index not in self._ranges
            and bool(data)
            and self._groups.get(tensor, set()).issuperset(data)
        )

    def _range(self, tensor: Tensor) -> tuple[float, float]:
        if tensor.index in self._ranges:
            return self._ranges[tensor.index]
        if tensor.is_float or tensor.quantisation is None:
            self.has_guessed = True
            low, high = _STAND_IN
        else:
            scale, zero = tensor.quantisation.scales[0], tensor.quantisation.zero_points[0]
            low, high = (-32768 - zero) * scale, (32767 - zero) * scale
        maker = self._main.producers.get(tensor.index)
        if maker and (maker.op in _RECTIFIERS or fused_activation(maker) in _RECTIFIERS):
            low = 0.0
        return low, high

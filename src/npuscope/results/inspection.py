"""What a model file holds."""

from typing import Literal

from pydantic import Field, JsonValue

from npuscope.profile import ModelInfo, Notice, Record


class QuantisationInfo(Record):
    """`scale` and `zero_point` are those of the first channel, if each channel has its own."""

    scale: float
    zero_point: int
    channels: int | None = Field(None, description="How many scales there are, if one for each channel")
    axis: int | None = None


class TensorInfo(Record):
    index: int
    name: str
    shape: list[int]
    shape_signature: list[int] | None = Field(None, description="The shape with -1 for each dynamic size")
    dtype: str
    size_bytes: int
    kind: Literal["activation", "constant", "variable"]
    is_sparse: bool = False
    quantisation: QuantisationInfo | None = None


class OperatorInfo(Record):
    index: int
    op: str
    name: str
    is_custom: bool
    version: int
    inputs: list[int | None] = Field(description="Indices into the subgraph's tensors; null if left out")
    outputs: list[int]
    input_shapes: list[list[int]]
    output_shapes: list[list[int]]
    options: dict[str, JsonValue]
    macs: int | None = Field(description="Those of the subgraphs that it runs are included")
    weight_bytes: int
    subgraphs: list[int] = Field([], description="The subgraphs that it runs")
    loop_trips: int | None = None


class SubgraphInfo(Record):
    index: int
    name: str
    inputs: list[int]
    outputs: list[int]
    tensors: list[TensorInfo]
    operators: list[OperatorInfo]


class OperatorTotal(Record):
    """One kind of operator in the main subgraph."""

    op: str
    count: int
    macs: int | None
    weight_bytes: int


class CompilationInfo(Record):
    compiler: Literal["vela", "neutron"]
    version: str | None
    target: str | None


class Inspection(Record):
    model: ModelInfo
    description: str
    precision: str = Field(description="The type in which most of the arithmetic is done")
    compilation: CompilationInfo | None = Field(description="Set for a file that an NPU compiler wrote")
    macs: int | None = Field(description="Of one inference; null if an operator's work is unknown")
    known_macs: int = Field(description="Of the operators whose work is known")
    weights_bytes: int
    activation_bytes: int = Field(description="The head of TFLite Micro's arena")
    inputs: list[TensorInfo]
    outputs: list[TensorInfo]
    signatures: dict[str, int] = Field(description="The subgraph of each signature")
    metadata: dict[str, int] = Field(description="The size of each entry, in bytes")
    operator_totals: list[OperatorTotal]
    subgraphs: list[SubgraphInfo]
    warnings: list[Notice] = []

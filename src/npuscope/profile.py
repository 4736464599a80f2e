"""The one result type. An estimate, a measurement and an imported log all become a `Profile`.

An unknown figure is `None`, never 0. A list is empty when nothing is known.
"""

import secrets
from datetime import UTC, datetime
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, JsonValue, model_validator
from pydantic.json_schema import SkipJsonSchema

from npuscope.caveats import CAVEATS, EVERYTHING, Effect, Quantity

SCHEMA_VERSION = 1
FELL_BACK = "fell_back_to_cpu"
"""The code of the warning that an accelerator was wanted, and took no operator."""

Unit = Literal["npu", "cpu", "gpu"]
RunType = Literal["simulated", "on_device", "mcu"]
Basis = Literal["measured", "vendor", "modelled"]


class Record(BaseModel):
    """The base of every result: all keys are always written, and every number is finite."""

    model_config = ConfigDict(
        allow_inf_nan=False,
        defer_build=True,
        json_schema_serialization_defaults_required=True,
        serialize_by_alias=True,
        validate_by_name=True,
    )


class ModelInfo(Record):
    name: str | None = None
    sha256: str | None = None
    size_bytes: int | None = None


class Port(Record):
    """An input or output of a model."""

    name: str = Field(description="The signature's name for it, or else the tensor's")
    shape: list[int]
    dtype: str
    scales: list[float] = []
    zero_points: list[int] = []


class Interface(Record):
    signature: str | None = None
    inputs: list[Port]
    outputs: list[Port]


class Device(Record):
    """The board that ran the model. `details` holds further facts, such as its kernel or governor."""

    name: str | None = None
    board: str | None = None
    image: str | None = Field(None, description="The BSP release, or the operating system of a PC")
    details: dict[str, JsonValue] = {}


class Latency(Record):
    ms: float | None = Field(None, description="The estimate, or the mean of the measured runs")
    basis: Basis = Field(description="`measured`; `vendor`, from a vendor's compiler; or `modelled`")
    scope: Literal["whole", "npu_only"] = Field(
        "whole", description="`npu_only` if the CPU's part is missing"
    )
    cycles: int | None = None
    low_ms: float | None = Field(None, description="With `high_ms`, an estimate's range")
    high_ms: float | None = None
    lower_bound_ms: float | None = Field(None, description="The known part, when the whole is unknown")
    p50_ms: float | None = None
    p95_ms: float | None = None
    p99_ms: float | None = None
    std_ms: float | None = None
    runs: int | None = Field(None, description="How many inferences the mean covers")
    samples_ms: list[float] = []
    first_ms: float | None = Field(None, description="The first inference")
    init_ms: float | None = Field(None, description="Loading the model")


class LiveTensor(Record):
    name: str
    bytes: int
    shape: list[int] = []


class Memory(Record):
    arena_bytes: int | None = Field(None, description="On an MCU, a size with which the model starts")
    arena_planned: bool = Field(False, description="A measured run's arena is worked out from the model")
    scratch_bytes: int | None = Field(None, description="The part of an MCU's arena that models can share")
    activation_bytes: int | None = Field(None, description="TFLite Micro's plan for the unconverted graph")
    weights_bytes: int | None = None
    code_bytes: int | None = Field(None, description="The runtime and the kernels that the model needs")
    kernels: list[str] = Field([], description="The operators whose kernels `code_bytes` counts")
    flash_bytes: int | None = Field(None, description="That code, and the model as it ships")
    ram_limit_bytes: int | None = Field(None, description="On an MCU, the largest block of RAM")
    flash_limit_bytes: int | None = None
    peak_rss_bytes: int | None = Field(None, description="The measured process's peak memory")
    peak_tensors: list[LiveTensor] = Field([], description="Those alive at the arena's peak")
    fits: bool | None = None


class Energy(Record):
    """Time in each state, times that state's power."""

    mj: float | None = None
    low_mj: float | None = None
    high_mj: float | None = None
    scope: str | None = Field(None, description="What the power figures cover. Compare only like with like")
    sources: list[str] = []
    missing: list[str] = Field([], description="The keys of the power figures that are unknown")


class Node(Record):
    """A layer, a delegate, or a kernel or tick inside one. Only nodes with no parent are summed."""

    id: int
    parent: int | None = Field(None, description="The delegate that a kernel or tick ran inside")
    order: int
    name: str
    op: str
    operators: list[int] = Field([], description="Indices into the model's main subgraph; never guessed")
    unit: Unit
    start_ms: float | None = None
    ms: float | None = None
    cycles: int | None = None
    macs: int | None = None
    live_bytes: int | None = Field(None, description="The tensor memory alive while it runs")
    input_count: int | None = None
    output_count: int | None = None
    input_shapes: list[list[int]] = []
    output_shapes: list[list[int]] = []
    fallback_reason: str | None = Field(None, description="Why the accelerator did not take it")
    hardware_op: str | None = Field(None, description="The kernel, or the driver's operation")
    processing: str | None = Field(None, description="The block of the NPU that ran it")
    ddr_read_bytes: int | None = None
    ddr_write_bytes: int | None = None
    idle_cycles: int | None = None
    total_cycles: int | None = None
    handoff_ms: float | None = Field(None, description="The part of `ms` spent changing unit, in an estimate")
    bound: Literal["compute", "memory"] | None = Field(None, description="What limits an estimated layer")
    utilisation: float | None = Field(None, description="The share of the MAC array in use, from 0 to 1")


class Vertex(Record):
    """An operator of the model's main subgraph."""

    op: str
    reads: list[int] = Field([], description="The operators whose outputs it takes")
    partition: int | None = Field(None, description="In an estimate, the accelerator's call that runs it")


class Buffer(Record):
    name: str
    offset: int
    bytes: int
    first: int = Field(description="The first operator of the main subgraph during which it is in use")
    last: int
    scratch: bool = Field(False, description="A kernel's working memory, and no tensor")


class ArenaMap(Record):
    """Where TFLite Micro's planner puts the activations. It is worked out from the model."""

    bytes: int = Field(description="The planned part of the arena")
    buffers: list[Buffer]
    omitted: int = Field(0, description="How many of the smallest buffers are not listed")


class Stage(Record):
    name: str
    mean_ms: float | None = None
    p50_ms: float | None = None
    p95_ms: float | None = None
    p99_ms: float | None = None
    wait_ms: float | None = Field(None, description="The mean time that a frame queued for this stage")
    workers: int | None = None


class Span(Record):
    """One frame in one stage, for timelines."""

    stage: str
    slot: int
    frame: int
    start_ms: float
    ms: float


class DepthTrial(Record):
    depth: int
    fps: float
    p99_ms: float | None = None
    within_budget: bool | None = None


class Pipeline(Record):
    fps: float | None = None
    depth: int = Field(description="How many inferences are in flight")
    frames: int
    stages: list[Stage] = []
    end_to_end: Stage | None = None
    limit: str | None = Field(None, description="The stage that limits the frame rate")
    skipped: list[str] = Field([], description="The images that could not be decoded")
    sweep: list[DepthTrial] = []
    spans: list[Span] = []


class Notice(Record):
    """A warning. What it does to the figures comes from the table in `caveats.py`, also when it is read back."""

    code: str
    message: str
    # Only a code from elsewhere, which the table lacks, keeps these.
    affects: list[Quantity] = list(EVERYTHING)
    effect: Effect = "doubtful"

    @model_validator(mode="before")
    @classmethod
    def _look_up(cls, data: Any) -> Any:
        if isinstance(data, dict) and (row := CAVEATS.get(str(data.get("code")))):
            return {**data, "affects": list(row.affects), "effect": row.effect}
        return data


class Finding(Record):
    code: str
    message: str
    nodes: list[int] = Field([], description="The ids of its nodes")
    gain_ms: float | None = None
    gain_bytes: int | None = None
    needs_retraining: bool = False


def new_id() -> str:
    return secrets.token_hex(6)


class Profile(Record):
    """One run of one model on one chip: estimated, measured or imported."""

    schema_version: Literal[1] = Field(1, alias="schema")
    id: str = Field(default_factory=new_id)
    name: str | None = None
    created: datetime = Field(default_factory=lambda: datetime.now(UTC))
    type: RunType = Field(description="`simulated`, `on_device` (also a Linux board's log) or `mcu`")
    target: str | None = Field(None, description="A chip's id, or `host` for a PC")
    engine: Unit | None = Field(None, description="`npu`, `gpu` or `cpu`, as really used")
    accelerator: str | None = None
    model: ModelInfo = Field(default_factory=ModelInfo)
    interface: Interface | None = Field(None, description="Null if the run had no model file")
    settings: dict[str, JsonValue] = Field({}, description="What shaped the result; the keys vary")
    device: Device | None = None
    runnable: bool | None = Field(None, description="Whether the chip's runtime accepts the model")
    latency: Latency
    memory: Memory = Field(default_factory=Memory)
    energy: Energy | None = Field(None, description="Of one estimated inference")
    nodes: list[Node] = []
    graph: list[Vertex] = Field([], description="What a node's `operators` index")
    arena_map: ArenaMap | None = Field(None, description="Null where the planner's offsets are not known")
    pipeline: Pipeline | None = None
    accuracy: dict[str, float | None] | None = None
    findings: list[Finding] = []
    warnings: list[Notice] = []
    # The tool output behind the result. The store keeps it beside the run; it is no part of the JSON.
    raw_log: SkipJsonSchema[str | None] = Field(None, exclude=True, repr=False)
    # Saving it was asked for, and failed. A warning gives the cause.
    save_failed: SkipJsonSchema[bool] = Field(False, exclude=True, repr=False)

    @property
    def top_nodes(self) -> list[Node]:
        """The nodes whose times add up to the inference."""
        return [node for node in self.nodes if node.parent is None]

    @property
    def fallbacks(self) -> list[Node]:
        """The nodes that ran on the CPU although an accelerator was in use, or was asked for."""
        accelerated = self.engine in ("npu", "gpu")
        return [
            node for node in self.top_nodes if node.unit == "cpu" and (accelerated or node.fallback_reason)
        ]

    @property
    def fell_back(self) -> bool:
        """Whether an accelerator was wanted, and took no operator."""
        return any(warning.code == FELL_BACK for warning in self.warnings)

    def warn(self, code: str, message: str) -> None:
        self.warnings.append(Notice(code=code, message=message))

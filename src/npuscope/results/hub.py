"""What a hub's REST API takes and gives, beside the other results."""

from datetime import datetime
from typing import Annotated, Literal

from pydantic import ConfigDict, Field, field_validator

from npuscope.profile import Profile, Record, Unit
from npuscope.results.history import RunSummary, StoredModel

Label = Annotated[str, Field(max_length=200)]
Shapes = Annotated[list[Label], Field(max_length=64, description="Input sizes, such as 1x224x224x3")]


class Request(Record):
    """A request body. A misspelt key is refused, since ignoring it would change the result unseen."""

    # FastAPI warns on stderr about a body whose class is built late.
    model_config = ConfigDict(
        extra="forbid", strict=True, defer_build=False, json_schema_serialization_defaults_required=False
    )

    @field_validator("*", mode="before")
    @classmethod
    def _whole_numbers(cls, value: object) -> object:
        """To JSON, 4.0 is the integer 4."""
        if isinstance(value, list):
            return [each if isinstance(each, list) else cls._whole_numbers(each) for each in value]
        return int(value) if isinstance(value, float) and value.is_integer() and abs(value) < 2**53 else value


class RunRequest(Request):
    """A job. Nothing in it can name a host, a file or a command."""

    type: Literal["simulated", "on_device"]
    model_id: Label = Field(description="From POST /models, or a sample", examples=["sample:kws"])
    name: Label | None = None
    target: Label | None = Field(None, description="The chip to simulate, or that the board must have")
    threads: int | None = Field(None, ge=1, le=256)
    input_shapes: Shapes | None = None
    time_limit_s: float | None = Field(None, gt=0, description="It can only shorten the hub's own limit")

    engine: Label | None = Field(None, description="Simulated: npu, cpu or gpu")
    reserve: Label | int | None = Field(None, description="Simulated: RAM kept for the application")
    clock: Label | float | None = Field(None, description="Simulated: the engine's clock, such as 800MHz")
    sram: Label | int | None = Field(None, description="Simulated: the NPU's own memory")
    weights: Literal["auto", "ram", "flash"] | None = Field(None, description="Simulated: where they lie")
    arena: Literal["auto", "tcm", "ram", "sdram"] | None = Field(None, description="Simulated: where it lies")
    vendor_tools: bool | None = Field(None, description="Simulated: false avoids NXP's Neutron compiler")

    device: Label | None = Field(None, description="On device: a name from GET /devices")
    backend: Unit | None = Field(None, description="On device: the unit to run on")
    image: Label | None = Field(None, description="On device: the image that the board must run")
    delegate: Literal["auto", "xnnpack", "none", "cpu"] | None = Field(None, description="On device")
    runs: int | None = Field(None, ge=1, le=1_000_000, description="On device: inferences to time")
    warmup: int | None = Field(None, ge=0, le=1_000_000, description="On device: inferences before those")
    seed: int | None = Field(None, ge=0, lt=1 << 32, description="On device: of the random inputs")
    timeout: Label | float | None = Field(None, description="On device: for loading, and for each inference")
    layers: bool | None = Field(None, description="On device: false skips the per-layer pass")


OPTIONS = {
    "simulated": ("target", "threads", "input_shapes", "engine", "reserve", "clock", "sram", "weights",
                  "arena", "vendor_tools"),
    "on_device": ("target", "threads", "input_shapes", "device", "backend", "image", "delegate", "runs",
                  "warmup", "seed", "timeout", "layers"),
}  # fmt: skip
"""The fields of a `RunRequest` that each type takes. They are keywords of `estimate` and of `run`."""


class RunState(RunSummary):
    profile: Profile | None = Field(description="Null until the run has succeeded")


class Published(RunSummary):
    url: str = Field(description="Its page on the hub")


class ModelList(Record):
    models: list[StoredModel] = Field(description="The uploads, newest first, then the samples")


class Board(Record):
    """A board as its worker last saw it. Its address never leaves that worker."""

    name: str
    target: str | None = None
    board: str | None = None
    image: str | None = None
    release: str | None = None
    backends: list[Unit]
    status: Literal["online", "busy", "offline"] = "offline"
    error: str | None = Field(None, description="Why it is offline")
    worker: str
    run_id: str | None = Field(None, description="The job that it is busy with")


class WorkerState(Record):
    name: str
    online: bool
    silent_s: float = Field(description="The time since its last heartbeat")


class Farm(Record):
    devices: list[Board]
    workers: list[WorkerState]
    queue: list[RunSummary] = Field(description="The jobs that are running or waiting, oldest first")


class Token(Record):
    id: str
    name: str | None
    created: datetime
    token: str | None = Field(None, description="The secret. It is known only when the token is made")


class TokenList(Record):
    tokens: list[Token]

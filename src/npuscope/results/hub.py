"""What a hub's REST API takes and gives, beside the other results."""

from datetime import UTC, datetime
from typing import Annotated, Any, Literal, get_args

from pydantic import ConfigDict, Field, field_validator

from npuscope import options
from npuscope.options import ArenaPlace, Decoder, Option, Resize, WeightsPlace
from npuscope.profile import Profile, Record, Unit
from npuscope.results.history import RunSummary, StoredModel
from npuscope.results.optimization import Optimization

Label = Annotated[str, Field(max_length=200)]
HubDelegate = Literal["auto", "xnnpack", "none", "cpu"]
HUB_DELEGATES = get_args(HubDelegate)
"""Any other names a library on the board."""
Shapes = Annotated[list[Label], Field(max_length=64)]


def key_of(option: Option, default: object = None) -> Any:
    """The field of a request for a shared option. With `...` for a default it is required."""
    least, most = option.json_limits or (None, None)
    example = f" Such as {option.example}." if option.example else ""
    return Field(default, description=option.help + example, ge=least, le=most)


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
    model_id: Label = key_of(options.MODEL, ...)
    name: Label | None = key_of(options.NAME)
    target: Label | None = key_of(options.TARGET)
    threads: int | None = key_of(options.THREADS)
    input_shapes: Shapes | None = key_of(options.INPUT_SHAPES)
    time_limit_s: float | None = Field(None, gt=0, description="It can only shorten the hub's own limit.")

    engine: Label | None = key_of(options.ENGINE)
    reserve: Label | int | None = key_of(options.RESERVE)
    clock: Label | float | None = key_of(options.CLOCK)
    sram: Label | int | None = key_of(options.SRAM)
    weights: WeightsPlace | None = key_of(options.WEIGHTS)
    arena: ArenaPlace | None = key_of(options.ARENA)
    converted: Label | None = Field(None, description=f"{options.CONVERTED.help} An id from POST /models.")
    vendor_tools: bool | None = key_of(options.VENDOR_TOOLS)

    device: Label | None = key_of(options.DEVICE)
    backend: Unit | None = key_of(options.BACKEND)
    image: Label | None = key_of(options.IMAGE)
    delegate: HubDelegate | None = key_of(options.DELEGATE)
    runs: int | None = key_of(options.RUNS)
    warmup: int | None = key_of(options.WARMUP)
    seed: int | None = key_of(options.SEED)
    timeout: Label | float | None = key_of(options.TIMEOUT)
    layers: bool | None = key_of(options.LAYERS)


OPTIONS = {
    "simulated": ("target", "threads", "input_shapes", "engine", "reserve", "clock", "sram", "weights",
                  "arena", "converted", "vendor_tools"),
    "on_device": ("target", "threads", "input_shapes", "device", "backend", "image", "delegate", "runs",
                  "warmup", "seed", "timeout", "layers"),
}  # fmt: skip
"""The fields of a `RunRequest` that each type takes. They are keywords of `estimate` and of `run`."""


class OptimizeOptions(Request):
    data_id: Label | None = key_of(options.DATA)
    budget: Label | float | None = key_of(options.BUDGET)
    trim: bool | None = key_of(options.TRIM)
    keep_float: bool | None = key_of(options.KEEP_FLOAT)
    normalise: Label | None = key_of(options.NORMALISE)
    resize: Resize | None = key_of(options.RESIZE)
    bgr: bool | None = key_of(options.BGR)
    decoder: Decoder | None = key_of(options.DECODER)


class JobRequest(RunRequest):
    """As it is stored. A simulation may optimise its model first."""

    optimize: OptimizeOptions | None = None


class StoredOptimization(Optimization):
    model_ids: dict[str, str] = Field(description="The id of each of the `files` among the hub's models")


class SampleData(Record):
    id: str
    name: str
    created: datetime = Field(default_factory=lambda: datetime.now(UTC))
    sha256: str
    size_bytes: int
    kind: Literal["images", "arrays"]
    count: int = Field(description="Of the images, or of the arrays, each of which may hold many samples")


class UploadedData(SampleData):
    same_as: str | None = Field(description="Its name, if the hub had it already")


class SampleDataList(Record):
    sample_data: list[SampleData] = Field(description="Newest first")


class RunState(RunSummary):
    profile: Profile | None = Field(description="Null until the run has succeeded")


class Published(RunSummary):
    url: str = Field(description="Its page on the hub")


class Uploaded(StoredModel):
    same_as: str | None = Field(description="The name under which the hub had this very file already")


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

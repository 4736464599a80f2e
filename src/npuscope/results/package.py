"""What `package` wrote."""

from pydantic import Field

from npuscope.profile import Latency, ModelInfo, Notice, Record, Unit


class Package(Record):
    model: ModelInfo
    target: str
    name: str = Field(description="Starts the names of the files, and those in the C code")
    engine: Unit = Field(description="What the packaged model runs on")
    accelerator: str | None
    compiler: str | None = Field(description="What compiled the model for the NPU, if anything did")
    files: list[str]
    operators: list[str] = Field(description="Those of the model as it ships, each once")
    variants: dict[str, str] = Field(description="The operators whose kernel is for one type, such as INT8")
    latency: Latency
    arena_bytes: int | None
    ram_bytes: int | None = Field(description="On an MCU, the arena and whatever else the model keeps in RAM")
    model_bytes: int
    code_bytes: int | None = Field(description="On an MCU, the runtime with the kernels that are registered")
    flash_bytes: int = Field(description="That code and the model, without the self-test")
    tolerances: list[float] | None = Field(
        description="How far each output may be off in the self-test. Null if it has no expected output"
    )
    warnings: list[Notice] = []

    @property
    def stem(self) -> str:
        """Of a file that is named for the model and its chip. An optimised model has its chip's name already."""
        return f"{self.name.removesuffix(f'_{self.target}')}_{self.target}"

"""Each option that several front ends take, once: its names, its meaning and its limits.

The command line makes its flag from it, the hub its key and its form field, and the Python API reads its value
through it. A message names one by putting it in an f-string, which gives the flag or the hub's label.
"""

import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Literal, get_args

from npuscope.errors import InputError
from npuscope.units import parse_budget, parse_bytes, parse_hz, parse_ms, parse_share

WeightsPlace = Literal["auto", "ram", "flash"]
ArenaPlace = Literal["auto", "tcm", "ram", "sdram"]
Resize = Literal["auto", "stretch", "letterbox", "crop"]
Decoder = Literal["auto", "classifier", "ssd", "yolov5", "yolov8", "none"]

_on_hub = False


@contextmanager
def wording_for_hub() -> Iterator[None]:
    """It holds for every thread. A message that is a module's constant must therefore name no option."""
    global _on_hub
    before, _on_hub = _on_hub, True
    try:
        yield
    finally:
        _on_hub = before


def worded(command_line: str, hub: str = "") -> str:
    """The words for whoever reads the message. Use it for a command, or a flag that the hub lacks."""
    return hub if _on_hub else command_line


@dataclass(frozen=True)
class Option:
    key: str
    """The keyword in Python, and the key in REST."""
    label: str
    """Its field on the hub's pages."""
    help: str
    metavar: str = ""
    example: str = ""
    default: object = None
    limits: tuple[int, int] | None = None
    choices: tuple[str, ...] = ()
    parse: Callable[[Any, str], object] | None = None
    noun: str = ""
    """What a refusal calls it, if not its key."""
    is_list: bool = False
    own_flag: str = ""

    @property
    def flag(self) -> str:
        return self.own_flag or f"--{self.key.replace('_', '-')}"

    @property
    def json_limits(self) -> tuple[int, int] | None:
        """The limits in REST and in forms, whose numbers are doubles."""
        return self.limits and (self.limits[0], min(self.limits[1], 2**53 - 1))

    def __str__(self) -> str:
        return worded(self.flag, f'"{self.label}"')

    def at(self, value: object) -> str:
        """The option with a value, for a message."""
        return worded(f"{self.flag} {value}", f'"{self.label}" set to {value}')

    def read(self, value: Any) -> Any:
        """The value within its limits, and a quantity as a number. `None` stays."""
        if value is None:
            return None
        if self.limits:
            least, most = self.limits
            if not (isinstance(value, int) and least <= value <= most):
                raise InputError(f"Cannot use {value!r} for {self}. Give a number from {least} to {most:,}.")
        if self.choices and value not in self.choices:
            *others, last = self.choices
            raise InputError(f"Unknown {self.noun or self.key} {value!r}. Use {', '.join(others)} or {last}.")
        return self.parse(value, self.noun or self.key) if self.parse else value


def _parse_seconds(value: str | float, noun: str) -> int:
    """A bare number is in seconds."""
    is_bare = not isinstance(value, str) or not value.strip()[-1:].isalpha()
    return max(1, math.ceil(parse_ms(f"{value}s" if is_bare else value, noun) / 1000))


# fmt: off
MODEL = Option("model_id", "Model", "An id from POST /models, or a sample.", example="sample:kws", own_flag="--model")
NAME = Option("name", "Run name", "A label for the run.", "TEXT", "baseline")
TARGET = Option("target", "Target", "A chip's id, name or board.", "CHIP", "imxrt700")
TARGETS = Option("targets", "Chips", "Judge only this chip.", "CHIP", "imxrt700", is_list=True, own_flag="--target")
ENGINE = Option("engine", "Engine", "The NPU by default, where the chip has one.", "npu|cpu|gpu", "npu")
THREADS = Option("threads", "CPU threads", "CPU threads.", "N", default=1, limits=(1, 256))
INPUT_SHAPES = Option(
    "input_shapes", "Input shapes", "The size of an input.", "[NAME=]1x224x224x3", "1x96x96x3",
    is_list=True, own_flag="--input-shape",
)

# An estimate
RESERVE = Option(
    "reserve", "RAM to reserve", "RAM that the rest of the application needs.", "SIZE", "64KiB", parse=parse_bytes
)
CLOCK = Option(
    "clock", "Clock", "The engine's clock, or the rate of a log's ticks.", "RATE", "150MHz", parse=parse_hz
)
SRAM = Option("sram", "NPU SRAM", "The NPU's own memory.", "SIZE", "96KiB", parse=parse_bytes, noun="SRAM size")
WEIGHTS = Option(
    "weights", "Weights", "Where the RT700's Neutron, or a Cortex-M7, reads its weights.",
    default="auto", choices=get_args(WeightsPlace), noun="place for the weights",
)
ARENA = Option(
    "arena", "Arena", "Where a Cortex-M7's arena lies.",
    default="auto", choices=get_args(ArenaPlace), noun="place for the arena",
)
CONVERTED = Option(
    "converted", "Converted model", "Your own Neutron conversion of the model, for its placement and sizes.", "FILE"
)
VENDOR_TOOLS = Option(
    "vendor_tools", "NXP's compiler", "Run NXP's Neutron compiler, if it is installed.", default=True
)

# A measurement
DEVICE = Option("device", "Device", "A board's name.", "DEVICE", "local")
BACKEND = Option("backend", "Backend", "Fail if the device lacks this backend.", choices=("npu", "gpu", "cpu"))
IMAGE = Option("image", "Yocto image", "Refuse a board with another image.", "IMAGE", "2026 Q1")
DELEGATE = Option("delegate", "Delegate", "The delegate that runs the model.", "NAME|PATH", default="auto")
RUNS = Option("runs", "Timed runs", "Timed inferences; 100 to 1000, by the model's speed.", "N", limits=(1, 10**6))
WARMUP = Option("warmup", "Warm-up runs", "Untimed inferences after the first.", "N", limits=(0, 10**6))
SEED = Option("seed", "Seed", "The seed of the random inputs.", "N", default=0, limits=(0, 2**63))
LAYERS = Option("layers", "Layer times", "Time the layers, in a second pass.", default=True)
TIMEOUT = Option(
    "timeout", "Timeout", "The limit for loading, or for one inference; by default 60s on a CPU, else 600s.",
    "TIME", "90s", parse=_parse_seconds, noun="time limit",
)

# Optimising and packaging
DATA = Option(
    "data_id", "Sample data", "An id from POST /sample-data. Quantising needs it.", own_flag="--data"
)
NORMALISE = Option(
    "normalise", "Pixel scaling", "As in training: auto, 0..1, -1..1, 0..255, imagenet or MEAN/STD.", "RANGE",
    "0..255", default="auto",
)
RESIZE = Option(
    "resize", "Resizing", "auto, stretch, letterbox or crop.", "MODE", default="auto", choices=get_args(Resize)
)
BGR = Option("bgr", "Blue first", "The model takes blue first.", default=False)
DECODER = Option(
    "decoder", "Decoder", "auto, classifier, ssd, yolov5, yolov8 or none.", "KIND",
    default="auto", choices=get_args(Decoder)
)
TRIM = Option("trim", "Trim", "Also cut conversions and post-processing, into a second file.", default=False)
KEEP_FLOAT = Option("keep_float", "Keep float", "Do not quantise float layers, and so need no samples.", default=False)
PACKAGE_NAME = Option(
    "package_name", "Name in the code", "Starts the names of the files and the C functions.", "WORD", "kws",
    own_flag="--name",
)

# A workload
RATE = Option("rate", "Rate", "How often the model runs.", example="10Hz")
BATTERY = Option("battery", "Battery", "The battery's energy.", example="660mWh")
SCHEDULING = Option(
    "scheduling", "Scheduling", "In order of arrival, or the tightest budget first.",
    default="fifo", choices=("fifo", "priority"),
)
ARENAS = Option(
    "arenas", "Arenas", "Whether the models share one arena.", default="auto", choices=("auto", "separate", "shared")
)
SDRAM = Option("sdram", "Use SDRAM", "Whether an MCU's external SDRAM counts as RAM.", default=False)
POWER = Option("power", "Your power figures", "By chip, the whole draw in each state, in place of npuscope's.")
WORKLOAD_TEXT = Option("text", "Workload file", "A workload file's text. Each `file` in it is a model's name or id.")

# Gates
BUDGET = Option("budget", "Budget", "The latency to meet.", "TIME", "10ms or 30fps", parse=parse_budget)
MAX_ARENA = Option(
    "max_arena", "Largest arena", "The largest tensor arena.", "SIZE", "256KiB", parse=parse_bytes, noun="arena limit"
)
MAX_FLASH = Option(
    "max_flash", "Most flash", "The most flash for the model and its runtime.", "SIZE", "1MiB",
    parse=parse_bytes, noun="flash limit",
)
BASELINE = Option("baseline", "Baseline", "The run to compare with, or for a model another model.", "RUN")
MAX_REGRESSION = Option(
    "max_regression", "Largest regression", "How much slower than the baseline.", "SHARE", "5%",
    parse=parse_share, noun="regression limit",
)
NO_NEW_FALLBACKS = Option(
    "no_new_fallbacks", "No new fallbacks", "Allow only the CPU fallbacks that the baseline has.", default=False
)
SAME_INTERFACE = Option(
    "same_interface", "Same interface", "Require the baseline's inputs, outputs and signature.", default=False
)
# fmt: on

BY_KEY = {each.key: each for each in list(globals().values()) if isinstance(each, Option)}


def chosen(values: Mapping[str, Any]) -> dict[str, Any]:
    """The values that are neither empty nor their option's default."""
    return {
        key: value
        for key, value in values.items()
        if value not in (None, "", "auto", (), [], {})
        and not (key in BY_KEY and value == BY_KEY[key].default)
    }

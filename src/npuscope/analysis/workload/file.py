"""What a workload file holds."""

import difflib
import tomllib
from collections.abc import Mapping
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from npuscope.errors import InputError
from npuscope.results.workload import Scheduling
from npuscope.targets.catalog import get_target
from npuscope.targets.schema import Draw, Power
from npuscope.units import parse_budget, parse_bytes, parse_mwh, parse_rate, with_unit

_MOST_MODELS = 200


def _chip_id(name: str) -> str:
    try:
        return get_target(name).id
    except InputError as error:
        raise ValueError(str(error).removesuffix(".")) from None


def _listed(value: object) -> object:
    return [value] if isinstance(value, str) else value


def _once_each(table: object) -> object:
    """A chip has several names, and the figures under one would silently replace those under another."""
    names: dict[str, str] = {}
    for name in table if isinstance(table, Mapping) else ():
        if (other := names.setdefault(_chip_id(str(name)), name)) != name:
            raise ValueError(f"{other} and {name} are the same chip. Keep one")
    return table


_Chip = Annotated[str, AfterValidator(_chip_id)]
_Text = Annotated[str, Field(min_length=1)]


class _Table(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)


class Entry(_Table):
    file: _Text
    rate: Annotated[float, BeforeValidator(with_unit(parse_rate, "10Hz")), Field(ge=1e-9, le=1e9)]
    """In hertz."""
    budget: Annotated[float, BeforeValidator(with_unit(parse_budget, "20ms"))] | None = None
    """In milliseconds."""
    name: _Text | None = None
    engine: Literal["npu", "cpu", "gpu"] | None = None
    threads: Annotated[int, Field(ge=1, strict=True)] | None = None
    input_shapes: Annotated[tuple[str, ...], BeforeValidator(_listed)] = ()
    converted: Annotated[dict[_Chip, _Text], BeforeValidator(_once_each)] = {}


class Workload(_Table):
    format: Literal[1] = 1
    name: _Text = "workload"
    targets: Annotated[tuple[_Chip, ...], BeforeValidator(_listed)] = ()
    reserve: Annotated[int, BeforeValidator(with_unit(parse_bytes, "64KiB"))] | None = None
    """In bytes."""
    battery: Annotated[float, BeforeValidator(with_unit(parse_mwh, "660mWh"))] | None = None
    """In milliwatt-hours."""
    scheduling: Scheduling = "fifo"
    arenas: Literal["auto", "separate", "shared"] = "auto"
    sdram: Annotated[bool, Field(strict=True)] = False
    power: Annotated[dict[_Chip, Power], BeforeValidator(_once_each)] = {}
    models: Annotated[tuple[Entry, ...], Field(min_length=1, max_length=_MOST_MODELS)]


def parse_workload(content: str | Mapping[str, Any], name: str = "workload") -> Workload:
    """From the text of a workload file, or from its keys and values. `name` stands for it in errors and reports."""
    try:
        table = tomllib.loads(content.removeprefix("\ufeff")) if isinstance(content, str) else content
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(f"{name} is not valid TOML: {error}.{_line_of(error, str(content))}") from None
    if type(version := table.get("format")) is int and version > 1:
        raise InputError(f"{name} has format {version}, from a newer npuscope. Upgrade npuscope to use it.")
    try:
        return Workload.model_validate({"name": name, **table})
    except ValidationError as error:
        # A misspelt key is also a missing one, and the misspelling is the cause.
        first = min(error.errors(), key=lambda each: each["type"] != "extra_forbidden")
        raise InputError(f"{name}: {_explained(first)}") from None


def _line_of(error: Exception, text: str) -> str:
    number = str(error).rpartition("at line ")[2].partition(",")[0]
    if not number.isdigit():
        return ""
    return f"\nThat line is: {text.split(chr(10))[int(number) - 1].strip()[:80]}"


def key_text(*place: str | int) -> str:
    """A key as the file shows it, such as "rate of model 2" or "power.imx93.cpu"."""
    match place:
        case ("models", int(position), *rest):
            return " of ".join(filter(None, (key_text(*rest), f"model {position + 1}")))
    return ".".join(each for each in place if isinstance(each, str) and each != "[key]")


def _explained(error: Mapping[str, Any]) -> str:
    place, kind = error["loc"], error["type"]
    is_bare = place[-1] == "value" and kind == "value_error"
    key = key_text(*(place[:-1] if is_bare else place))
    if kind == "extra_forbidden":
        return f"{key} is no known key. {_hint(place)}"
    if place == ("models",) and kind != "too_long":
        return "models must list the models. Give each a table that starts with [[models]]."
    if kind == "missing":
        return f"{key} is missing."
    if kind in ("model_type", "dict_type"):
        return f"{key} must be a table of keys."
    return f"{key}: {error['msg'].removeprefix('Value error, ')}."


def _hint(place: tuple[str | int, ...]) -> str:
    tables: list[type[BaseModel]] = [Workload, Entry, Power, Draw]
    table = Entry if place[0] == "models" and place[1:] else tables[0 if len(place) == 1 else len(place) - 1]
    key, known = str(place[-1]), list(table.model_fields)
    if table is not Workload and key in Workload.model_fields:
        return "It belongs at the top of the file, before the first table."
    near = difflib.get_close_matches(key.lower(), known, n=1)
    return f"Did you mean {near[0]}?" if near else f"The keys there are {', '.join(known)}."

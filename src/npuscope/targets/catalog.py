"""Finds chips by name, among the built-in target files and the user's own."""

import difflib
import functools
import re
import tomllib
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from npuscope.errors import InputError
from npuscope.files import decode_text, read_limited
from npuscope.home import data_folder
from npuscope.options import worded
from npuscope.targets import migration
from npuscope.targets.schema import FORMAT_VERSION, Target

BUILT_IN_FOLDER = Path(__file__).with_name("chips")
_FILE_LIMIT_BYTES = 1 << 20
# These say which chip a file is, so a file that builds on another does not take them over.
_IDENTITY = ("id", "name", "aliases", "compatible", "source", "based_on")
_HARDWARE = ("family", "clock_hz", "cores", "macs_per_cycle")

Table = dict[str, Any]


def user_folder() -> Path:
    return data_folder() / "targets"


def all_targets() -> list[Target]:
    """Every chip, smallest first. A user's chip follows a built-in one of the same rank."""
    targets = list(built_in_targets())
    for path in _user_files():
        target = read_target(path)
        if twin := _named(target.id, targets):
            raise InputError(
                f"{path} has the id {target.id!r}, which already means {twin.name}. Change its id."
            )
        targets.append(target)
    return sorted(targets, key=lambda target: target.rank)


@functools.cache
def built_in_targets() -> tuple[Target, ...]:
    targets = map(_built_in_target, _built_in_files().values())
    return tuple(sorted(targets, key=lambda target: target.rank))


@functools.cache
def _built_in_files() -> dict[str, Path]:
    """Each is named after its id, so one chip is found without reading the others."""
    return {path.stem: path for path in BUILT_IN_FOLDER.glob("*.toml")}


@functools.cache
def _built_in_target(path: Path) -> Target:
    return read_target(path)


def find_target(name: str) -> Target | None:
    """The chip with this id, name or alias, whatever the case, dots, spaces and dashes."""
    # The built-in chips are tried first, so that a faulty user file cannot block them.
    if path := _built_in_files().get(_key(name)):
        return _built_in_target(path)
    return _named(name, built_in_targets()) or _named(name, all_targets())


def get_target(name: str) -> Target:
    if found := find_target(name):
        return found
    ids = {_key(alias): target.id for target in all_targets() for alias in _names(target)}
    nearest = difflib.get_close_matches(_key(name)[:64], ids, n=1, cutoff=0.5)
    hint = f"Did you mean {ids[nearest[0]]}? " if nearest else ""
    listing = worded("'npuscope targets'", "GET /targets")
    raise InputError(f"Unknown target {name!r}. {hint}{listing} lists them.")


def shortlist(names: Sequence[str]) -> list[Target]:
    """These chips, each once and smallest first. With no names, every chip."""
    chosen = {target.id: target for target in map(get_target, names)}
    return sorted(chosen.values(), key=lambda target: target.rank) or all_targets()


def lineage(target: Target) -> list[str]:
    """The ids of a chip and of those that it is based on, nearest first."""
    return [target.id, *(lineage(get_target(target.based_on)) if target.based_on else ())]


def target_for_compatible(entries: Iterable[str]) -> Target | None:
    """The chip of a device tree. Its entries go from the most specific to the least."""
    known = {entry: target for target in reversed(all_targets()) for entry in target.compatible}
    return next((known[entry] for entry in entries if entry in known), None)


def read_target(path: Path) -> Target:
    table = _merged(path, ())
    table.setdefault("name", table["id"])
    if path.parent != BUILT_IN_FOLDER:
        table.setdefault("source", f"user file {path.name}")
    try:
        target = Target.model_validate(table)
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"])) or "the chip"
        raise InputError(f"{path} is not a valid target file: {place}: {first['msg']}.") from None
    if path.parent != BUILT_IN_FOLDER:
        _check_coefficients(target, path)
    return target


def _check_coefficients(target: Target, path: Path) -> None:
    """A mistyped name would leave the inherited value in force."""
    known = {
        name for chip in built_in_targets() for each in chip.engines.values() for name in each.coefficients
    }
    for unit, engine in target.engines.items():
        if name := min(engine.coefficients.keys() - known, default=None):
            hint = "".join(f" Did you mean {each}?" for each in difflib.get_close_matches(name, known, n=1))
            raise InputError(f"{path} sets {unit}.coefficients.{name}, which no estimate uses.{hint}")


def _key(name: str) -> str:
    return re.sub(r"[\s._-]", "", name).casefold()


def _names(target: Target) -> tuple[str, ...]:
    return (target.id, target.name, *target.aliases)


def _named(name: str, targets: Iterable[Target]) -> Target | None:
    return next((target for target in targets if _key(name) in map(_key, _names(target))), None)


def _user_files() -> list[Path]:
    return sorted(path for path in user_folder().glob("*.toml") if not path.name.startswith("."))


def _merged(path: Path, visiting: tuple[Path, ...]) -> Table:
    """The file's table on top of the chip that it is `based_on`, and of the engines that its own are `like`."""
    if path in visiting:
        raise InputError(f"{path} builds on itself. Correct its based_on or like.")

    def table_of(name: object) -> Table:
        return _merged(_file_of(name, path), (*visiting, path))

    own: Table = _table(path) | {"format": FORMAT_VERSION}
    for unit in ("cpu", "npu", "gpu"):
        if isinstance(own.get(unit), dict) and _table(path).get("format", 1) == 1:
            own[unit] = _from_format_1(path, unit)
        if isinstance(own.get(unit), dict) and "like" in own[unit]:
            like = own[unit]["like"]
            if (engine := table_of(like).get(unit)) is None:
                raise InputError(f"{path} takes its {unit} from {like!r}, which has none. Correct its like.")
            own[unit] = _overlay(engine, own[unit])
    if "based_on" not in own:
        return own
    memory = own.get("memory")
    if isinstance(memory, dict) and "ram_bytes" in memory:
        # RAM that a file states is one block, whatever the blocks of the chip that it builds on.
        own["memory"] = {"ram_block_bytes": None} | memory
    base = {key: value for key, value in table_of(own["based_on"]).items() if key not in _IDENTITY}
    power = base.pop("power", {})
    merged = _overlay(base, own)
    # Power is measured on one chip at one clock. A built-in sibling is another chip, and a user's file may be.
    is_same_chip = path.parent != BUILT_IN_FOLDER and _hardware(merged) == _hardware(base)
    if is_same_chip and isinstance(power, dict) and isinstance(own.get("power", {}), dict):
        merged["power"] = power | own.get("power", {})
    return merged


def _hardware(table: Table) -> list[object]:
    engines = (table.get(unit) for unit in ("cpu", "npu", "gpu"))
    return [isinstance(each, dict) and each.get(key) for each in engines for key in _HARDWARE]


def _file_of(name: object, asking: Path) -> Path:
    key = _key(str(name))
    found = _built_in_files().get(key) or next(
        (file for file in _user_files() if _key(str(_table(file)["id"])) == key), None
    )
    if found is None:
        raise InputError(
            f"{asking} builds on {name!r}, which is no target's id. 'npuscope targets' lists them."
        )
    return found


def _from_format_1(path: Path, unit: str) -> Table:
    table = _table(path)
    engine = migration.renamed(table[unit])
    if not isinstance(engine.get("coefficients"), dict):
        return engine
    base = _released_base(path, unit, ())
    chip = base or migration.nearest_chip(engine, unit)
    if chip is None:
        return engine
    today = _merged(BUILT_IN_FOLDER / f"{chip}.toml", ())[unit]
    engine = migration.migrated(engine, chip, unit, today)
    return engine if base else _overlay({"coefficients": today["coefficients"]}, engine)


def _released_base(path: Path, unit: str, visiting: tuple[Path, ...]) -> str | None:
    """The chip of format 1 that a file's engine builds on, through any others."""
    table = _table(path)
    if path.parent == BUILT_IN_FOLDER and migration.had_engine(table["id"], unit):
        return str(table["id"])
    engine = table.get(unit)
    base = (engine.get("like") if isinstance(engine, dict) else None) or table.get("based_on")
    if base is None or path in visiting:
        return None
    return _released_base(_file_of(base, path), unit, (*visiting, path))


def _overlay(base: Table, top: Table) -> Table:
    merged = dict(base)
    for key, value in top.items():
        both_tables = isinstance(value, dict) and isinstance(base.get(key), dict)
        merged[key] = _overlay(base[key], value) if both_tables else value
    return merged


def _table(path: Path) -> Table:
    return _built_in_table(path) if path.parent == BUILT_IN_FOLDER else _parse(path)


def _parse(path: Path) -> Table:
    try:
        table = tomllib.loads(decode_text(read_limited(path, _FILE_LIMIT_BYTES, "a target file")))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(f"{path} is not valid TOML: {error}.") from None
    version = table.get("format", 1)
    if type(version) is not int or version < 1:
        raise InputError(f"{path} is not a valid target file: format must be 1 or {FORMAT_VERSION}.")
    if version > FORMAT_VERSION:
        raise InputError(f"{path} has format {version}, from a newer npuscope. Upgrade npuscope to use it.")
    return {"id": path.stem} | table


@functools.cache
def _built_in_table(path: Path) -> Table:
    return tomllib.loads(path.read_text(encoding="utf-8"))

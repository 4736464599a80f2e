"""The base of every request, which refuses all of its bad keys at once and in plain words."""

import difflib
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, Self

from pydantic import ModelWrapValidatorHandler, ValidationError, model_validator

from npuscope.api.models import parse_shapes
from npuscope.api.targets import resolve_engine, resolve_target
from npuscope.errors import InputError
from npuscope.hub.errors import FieldsError
from npuscope.options import BY_KEY
from npuscope.results import hub as bodies

_TYPES = {
    "string": "text",
    "int": "a whole number",
    "float": "a number",
    "finite": "a number",
    "bool": "true or false",
    "list": "a list",
    "model": "a JSON object",
    "dict": "a JSON object",
}
_BOUNDS = {
    "greater_than": "a number above {gt:g}",
    "greater_than_equal": "a number of at least {ge:,}",
    "less_than": "a number below {lt:,}",
    "less_than_equal": "a number of at most {le:,}",
    "string_too_long": "at most {max_length} characters",
    "too_long": "at most {max_length} items",
    "too_short": "at least {min_length} item",
    "literal_error": "{expected}",
}
_SHOWN_CHARACTERS = 40


def examples(*bodies: dict[str, Any]) -> Any:
    """A request's `model_config`. The first is what /docs offers, so each must run as it is on a new hub."""
    return {"json_schema_extra": {"examples": list(bodies)}}


class Checked(bodies.Request):
    """A key that is a shared option is read as the API would read it. Override `problems` for more."""

    @model_validator(mode="wrap")
    @classmethod
    def _refuse_every_bad_key(cls, data: Any, validate: ModelWrapValidatorHandler[Self]) -> Self:
        if not isinstance(data, dict):
            return validate(data)
        try:
            request, mistyped = validate(data), {}
        except ValidationError as error:
            mistyped = explained(error.errors(), cls.model_fields)
        given = {
            key: value for key, value in data.items() if key not in mistyped and value not in (None, "", [])
        }
        if found := dict(cls.problems(given)) | mistyped:
            raise FieldsError(found, breaks_schema=bool(mistyped))
        return request

    @classmethod
    def problems(cls, given: dict[str, Any]) -> Iterator[tuple[str, str]]:
        """Each key whose value has the right type and is still of no use, with the reason."""
        return value_problems(given)


def value_problems(given: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    readers: dict[str, Callable[[Any], object]] = {
        key: each.read for key, each in BY_KEY.items() if each.parse
    }
    readers |= {
        "input_shapes": parse_shapes,
        "target": resolve_target,
        "targets": lambda names: [*map(resolve_target, names)],
    }
    usable = dict(given)
    for key in ("target", *(key for key in given if key != "target")):
        try:
            if key == "engine" and "target" in usable:
                resolve_engine(usable["target"], given[key])
            elif key in readers and key in given:
                readers[key](given[key])
        except InputError as error:
            del usable[key]
            yield key, str(error)


def explained(errors: Iterable[Mapping[str, Any]], keys: Iterable[str] = ()) -> dict[str, str]:
    """Pydantic's errors as one sentence for each key. `keys` are those that a misspelt one may mean."""
    grouped: dict[str, list[Mapping[str, Any]]] = {}
    for error in errors:
        grouped.setdefault(_key(*error["loc"]), []).append(error)
    return {key: _sentence(key.rpartition(".")[2], found, keys) for key, found in grouped.items()}


def _key(*place: object) -> str:
    """A key in a list of objects is named like models.0.rate."""
    match place:
        case (key, int(number), str(inner), *_):
            return f"{key}.{number}.{inner}"
    return str(place[0]) if place else "body"


def _sentence(key: str, errors: list[Mapping[str, Any]], keys: Iterable[str]) -> str:
    """A key that takes several types has an error for each."""
    kind, value = errors[0]["type"], repr(errors[0].get("input"))
    if kind == "missing":
        return "This is needed."
    if kind == "extra_forbidden":
        near = difflib.get_close_matches(key[:_SHOWN_CHARACTERS], list(keys), n=1)
        return "There is no such key. " + (f"Did you mean {near[0]}?" if near else "Leave it out.")
    wanted = " or ".join(dict.fromkeys(map(_wanted, errors)))
    if key in BY_KEY and (limits := BY_KEY[key].json_limits):
        wanted = f"a whole number from {limits[0]} to {limits[1]:,}"
    shown = value if len(value) <= _SHOWN_CHARACTERS else f"{value[:_SHOWN_CHARACTERS]}\u2026"
    return f"Cannot use {shown}. Give {wanted}."


def _wanted(error: Mapping[str, Any]) -> str:
    if error["type"] in _BOUNDS:
        return _BOUNDS[error["type"]].format(**error["ctx"])
    if error["type"] == "value_error":  # the only one is FastAPI's, for text in place of an upload
        return "a file"
    return _TYPES.get(error["type"].partition("_")[0], "another value")

"""Reads a profile that was saved as JSON."""

from pydantic import BaseModel, Field, JsonValue, ValidationError

from npuscope.errors import InputError
from npuscope.files import decode_text
from npuscope.options import worded
from npuscope.profile import SCHEMA_VERSION, Node, Profile
from npuscope.results.upgrade import upgrade
from npuscope.version import __version__

PROFILE_LIMIT_BYTES = 256 << 20


class _Head(BaseModel):
    version: JsonValue = Field(alias="schema")


def parse_profile(data: bytes | str, source: str) -> Profile:
    """The profile in `data`, however a shell or editor encoded it. `source` names it in errors."""
    text = data if isinstance(data, str) else decode_text(data)
    next_step = worded(
        "Save one with 'npuscope export RUN --format json'.", "Export a run as JSON to get one."
    )
    try:
        version = _Head.model_validate_json(text).version
    except ValidationError as error:
        problem = error.errors()[0]
        if not text.strip():
            cause = "it is empty"
        elif problem["type"] != "json_invalid":
            cause = 'it has no "schema" key'
        else:
            cause = "it is cut short" if "EOF while" in problem["msg"] else "it is not JSON"
        raise InputError(f"{source} is not a saved profile: {cause}.\n{next_step}") from None
    if isinstance(version, int) and version > SCHEMA_VERSION:
        raise InputError(
            f"{source} was written by a newer npuscope than this one ({__version__}). Upgrade npuscope."
        )
    try:
        profile = Profile.model_validate_json(text)
    except ValidationError as error:
        problem = error.errors()[0]
        fault: str | None = f"{'.'.join(map(str, problem['loc']))}: {problem['msg']}"
    else:
        fault = _tree_fault(profile.nodes)
    if fault:
        raise InputError(f"{source} is a damaged profile: {fault}.\n{next_step}")
    upgrade(profile)
    return profile


def _tree_fault(nodes: list[Node]) -> str | None:
    """Why the nodes are not a forest, which everything that shows them relies on."""
    children: dict[int | None, list[int]] = {}
    for node in nodes:
        children.setdefault(node.parent, []).append(node.id)
    if len({node.id for node in nodes}) < len(nodes):
        return "two nodes have one id"
    reached = children.pop(None, [])
    while reached:
        reached += children.pop(reached.pop(), [])
    return f"the parent {next(iter(children))} is missing, or is inside itself" if children else None

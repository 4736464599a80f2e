"""A profile that npuscope itself wrote, brought back into a history."""

import re

from npuscope.errors import InputError
from npuscope.graph.model import Graph
from npuscope.importers.loose_json import check_depth
from npuscope.importers.nodes import apply_clock, clock_unknown
from npuscope.importers.target_facts import apply_target
from npuscope.options import MODEL, TARGET
from npuscope.profile import Profile
from npuscope.results.saved import parse_profile
from npuscope.targets.schema import Target

_START = re.compile(r"^[ \t]{0,8}\{", re.MULTILINE)
_HEAD_CHARS = 1 << 16


def is_saved_profile(text: str) -> bool:
    return bool(_START.search(text, 0, _HEAD_CHARS) and re.search(r'"schema" ?: {0,2}\d', text))


def read_saved_profile(
    text: str, source: str, *, target: Target | None, graph: Graph | None, clock_hz: float | None
) -> Profile:
    """The options can add what the profile lacks, but cannot contradict it."""
    start = _START.search(text)
    if start and text[: start.start()].strip():  # warnings, or a whole terminal session, were saved with it
        text = text[start.start() : text.rfind("}") + 1]
    check_depth(text)
    profile = parse_profile(text, source)
    if graph and graph.sha256 != profile.model.sha256:
        raise InputError(
            f"The model {graph.name} does not match the one that this saved profile names. "
            f"Leave out {MODEL}, or import the log itself with it."
        )
    if target and profile.target not in (None, target.id):
        raise InputError(
            f"This saved profile is of {profile.target}, not of {target.id}. Leave out {TARGET}."
        )
    if target and profile.target is None:
        apply_target(profile, target)
    if clock_hz and profile.latency.ms is None and profile.latency.cycles:
        apply_clock(profile, clock_hz, "option")
        profile.warnings = [each for each in profile.warnings if each.code != clock_unknown().code]
    return profile

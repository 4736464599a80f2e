"""Brings a profile that release 0.1 saved up to date.

That release gave one code to warnings of unlike effect, which only their messages tell apart.
"""

import re

from npuscope.profile import Notice, Profile
from npuscope.trust import is_runnable

# The code and a part of the message as saved, then today's code.
_SPLIT = (
    ("dynamic_shape", "every figure assumes", "guessed_size"),
    ("dynamic_shape", "known only at run time", "guessed_size"),
    ("unknown_cost", "TFLite Micro has no kernel", "unsupported_operator"),
    ("unknown_cost", "is a TensorFlow (Flex) operator", "unsupported_operator"),
    ("unknown_cost", "is a custom operator", "custom_operator"),
    ("several_runs", "The events repeat", "repeats_assumed"),
    ("truncated", "the last whole one is shown", "partial_inference"),
    ("untied_layers", "its total may be too low", "control_flow"),
)
_TIGHT_CLOCK = 1.05


def upgrade(profile: Profile) -> None:
    if "runnable" in profile.model_fields_set:
        return
    profile.warnings = [Notice(code=_code(each), message=each.message) for each in profile.warnings]
    if profile.pipeline and profile.settings.get("decoder") == "none":
        profile.warn("no_decoder", "The outputs were not decoded, so an application's frame rate is lower.")
    profile.memory.arena_planned = profile.settings.get("arena") == "planned"
    profile.runnable = is_runnable(profile)


def _code(warning: Notice) -> str:
    rates = re.search(r"tick rate between ([\d.e+-]+) and ([\d.e+-]+|inf) MHz", warning.message)
    if warning.code == "clock_inferred" and rates and float(rates[2]) > _TIGHT_CLOCK * float(rates[1]):
        return "clock_guessed"
    matches = (new for old, part, new in _SPLIT if warning.code == old and part in warning.message)
    return next(matches, warning.code)

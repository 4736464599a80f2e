"""What a run's warnings do to each of its figures."""

from collections.abc import Iterable
from typing import get_args

from npuscope.caveats import Effect, Quantity
from npuscope.profile import Notice, Profile

_EFFECTS: tuple[Effect, ...] = get_args(Effect)


def gravest_first(warnings: Iterable[Notice]) -> list[Notice]:
    return sorted(warnings, key=lambda warning: -_EFFECTS.index(warning.effect))


def caveat_on(quantity: Quantity, warnings: Iterable[Notice]) -> Notice | None:
    """The gravest warning that keeps a figure from standing as it is."""
    causes = {quantity, "time"} if quantity == "frame_rate" else {quantity}
    for warning in gravest_first(warnings):
        if warning.effect != "note" and causes.intersection(warning.affects):
            return warning
    return None


def effect_on(quantity: Quantity, warnings: Iterable[Notice]) -> Effect:
    caveat = caveat_on(quantity, warnings)
    return caveat.effect if caveat else "note"


def refusals(warnings: Iterable[Notice]) -> list[Notice]:
    """The reasons why the model cannot run."""
    return [warning for warning in warnings if warning.effect == "cannot_run"]


def is_runnable(profile: Profile) -> bool | None:
    """A model that was timed has run. For an estimate, the support rules have spoken."""
    latency = profile.latency
    if refusals(profile.warnings):
        return False
    if latency.basis == "measured" and (latency.ms or latency.cycles):
        return True
    return profile.runnable

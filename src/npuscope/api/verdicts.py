"""The verdict on a run that has no limits to meet."""

from npuscope.analysis.judge import room
from npuscope.profile import Profile
from npuscope.results.fit import Verdict


def verdict_on(run: Profile) -> tuple[Verdict, str]:
    """Whether the model runs on its chip and leaves room for an application, and why."""
    ruling = room(run)
    return ruling.verdict, ruling.reason

"""A run's model and options, as the keys of a request."""

from typing import Any

from npuscope.results.hub import HUB_DELEGATES, OPTIONS, RunState


def setup_of(run: RunState, model_id: str) -> tuple[dict[str, Any], list[str]]:
    """What starts a form with a run's model and options, and the options that no form has."""
    profile = run.profile
    settings = profile.settings if profile else {}
    setup: dict[str, Any] = {key: settings.get(key) for key in ("threads", "input_shapes")}
    setup["reserve"] = settings.get("reserve_bytes") or None  # the runs of release 0.1 have no "asked"
    if isinstance(asked := settings.get("asked"), dict):
        setup |= asked
    left_out = [key for key in setup if key not in {*OPTIONS["simulated"], *OPTIONS["on_device"]}]
    left_out += ["delegate"] if setup.get("delegate", "auto") not in HUB_DELEGATES else []
    left_out += ["pipeline"] if profile and (profile.pipeline or profile.accuracy) else []
    kept = {key: value for key, value in setup.items() if key not in left_out}
    return {"model_id": model_id, "engine": run.engine} | kept | {"target": run.target}, left_out

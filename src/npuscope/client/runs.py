"""Working through a hub: logging in, publishing runs, and having it estimate and measure."""

import contextlib
import inspect
import os
import time
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from pydantic import ValidationError

from npuscope.api.runs import RunSource, load_run, raw_log
from npuscope.api.saving import surviving_a_failed_save
from npuscope.client.session import TOKEN_VARIABLE, HubSession, TokenError
from npuscope.errors import CancelledError, InputError, NotFoundError, NpuscopeError, ToolError, with_hint
from npuscope.files import read_limited
from npuscope.options import BY_KEY
from npuscope.profile import Profile
from npuscope.progress import Progress, quiet
from npuscope.results.history import ACTIVE, RunSummary, StoredModel
from npuscope.results.hub import OPTIONS, Farm, Published, RunRequest, RunState

if TYPE_CHECKING:
    from npuscope.api.models import ModelSource

__all__ = ["TokenError", "estimate_on_hub", "login", "publish", "run_on_hub"]

_POLL_S = 0.3
_RESTART_WAIT_S = 120


def login(url: str, *, token: str | None = None) -> str:
    """Check that a hub takes the token, and remember both. Returns the hub's address."""
    with HubSession(url, token or os.environ.get(TOKEN_VARIABLE)) as hub:
        hub.call(Farm, "GET", "/devices")
        hub.remember()
        return hub.url


def publish(run: RunSource, *, name: str | None = None) -> Published:
    """Upload a run and its raw log. It keeps its id, so publishing it twice makes one run."""
    with HubSession.remembered() as hub:
        profile = load_run(run)
        renamed = profile.model_copy(update={"name": _encodable(name) or profile.name})
        files = {"file": (f"{profile.id}.json", renamed.model_dump_json().encode())}
        if log := raw_log(profile):
            files["log"] = (f"{profile.id}.log", log.encode(errors="replace"))
        stored = hub.call(RunSummary, "POST", "/profiles", files=files)
        return Published(**dict(stored), url=f"{hub.url}/runs/{stored.id}")


def estimate_on_hub(
    model: "ModelSource",
    target: str,
    *,
    name: str | None = None,
    save: bool = True,
    progress: Progress = quiet,
    **options: Any,
) -> Profile:
    """`estimate`, done by the hub. The run stays there; `save` also keeps a copy here."""
    from npuscope.api.estimating import estimate

    converted = options.pop("converted", None)
    request = _request("simulated", name, _given(estimate, options) | {"target": target})
    return _through_hub(model, request, save, progress, converted)


def run_on_hub(
    model: "ModelSource",
    *,
    name: str | None = None,
    save: bool = True,
    progress: Progress = quiet,
    **options: Any,
) -> Profile:
    """`run`, on the hub's board called `device`, or on any with `target`, `backend` and `image`."""
    from npuscope.api.running import run

    given = _given(run, options)
    if not given.keys() & {"device", "target"}:
        raise InputError("With --hub, give the --device of a board on the hub, or a --target to find one by.")
    return _through_hub(model, _request("on_device", name, given), save, progress)


def _given(function: Callable[..., Profile], options: dict[str, Any]) -> dict[str, Any]:
    """The options that are not at the defaults of the local function."""
    defaults = {key: parameter.default for key, parameter in inspect.signature(function).parameters.items()}
    return {
        key: list(value) if isinstance(value, tuple) else value
        for key, value in options.items()
        if value not in (None, (), [], {}, defaults.get(key))
    }


def _request(
    type: Literal["simulated", "on_device"], name: str | None, options: dict[str, Any]
) -> RunRequest:
    for key in options.keys() - {*OPTIONS[type], "time_limit_s"}:
        raise InputError(f"A hub does not take --{key.replace('_', '-')}. Leave it out, or leave out --hub.")
    try:
        return RunRequest(type=type, model_id="", name=_encodable(name), **options)
    except ValidationError as error:
        problem = error.errors()[0]
        key = str(problem["loc"][0])
        option = BY_KEY.get(key)
        if option:
            option.read(problem["input"])  # which has better words for a value beyond its limits
        raise InputError(f"A hub does not take {problem['input']!r} for {option or key}.") from None


def _through_hub(
    model: "ModelSource",
    request: RunRequest,
    save: bool,
    progress: Progress,
    converted: "ModelSource | None" = None,
) -> Profile:
    with HubSession.remembered() as hub:
        request.model_id = _model_id(hub, model, progress)
        request.converted = _model_id(hub, converted, progress) if converted else None
        run_id = hub.call(RunSummary, "POST", "/runs", json=request.model_dump(exclude_none=True)).id
        page = f"{hub.url}/runs/{run_id}"
        progress(f"Queued as {page}")
        try:
            run = _wait(hub, run_id, progress)
        except KeyboardInterrupt:
            with contextlib.suppress(NpuscopeError):
                hub.send("POST", f"/runs/{run_id}/cancel", timeout=10)
            raise
        log = None
        with contextlib.suppress(NotFoundError):
            log = hub.send("GET", f"/runs/{run_id}/log").text
    if run.status == "cancelled":
        raise CancelledError(f"The job was cancelled on the hub: {page}")
    if run.profile is None:
        message = with_hint(str(run.error), f"See {page}")
        raise InputError(message) if run.bad_input else ToolError(message, raw_log=log)
    run.profile.raw_log = log
    if save:
        from npuscope.store import database, runs

        with surviving_a_failed_save(run.profile):
            runs.save(
                database.open_database(), run.profile
            )  # which does nothing if the hub shares this history
    return run.profile


def _model_id(hub: HubSession, model: "ModelSource", progress: Progress) -> str:
    from npuscope.api.models import MAX_MODEL_BYTES, Graph

    if isinstance(model, str) and model.lower().startswith("sample:"):
        return model.lower()
    if isinstance(model, Graph):
        name, data = model.name, model.data
    else:
        name, data = Path(model).name, read_limited(Path(model), MAX_MODEL_BYTES, "a model")
    progress(f"Uploading {name}")
    return hub.call(StoredModel, "POST", "/models", files={"file": (_encodable(name), data)}).id


def _wait(hub: HubSession, run_id: str, progress: Progress) -> RunState:
    """A job outlives a restart of the hub, so this does too."""
    shown, heard = None, time.monotonic()
    while True:
        try:
            run = hub.call(RunState, "GET", f"/runs/{run_id}")
        except ToolError:
            if time.monotonic() - heard > _RESTART_WAIT_S:
                raise
            step: str | None = "Waiting for the hub to answer"
        else:
            if run.status not in ACTIVE:
                return run
            step, heard = run.step, time.monotonic()
        if step and step != shown:
            progress(shown := step)
        time.sleep(_POLL_S)


def _encodable(text: str | None) -> str | None:
    return text and text.encode(errors="replace").decode()

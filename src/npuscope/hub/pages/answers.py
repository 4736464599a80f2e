"""How a page's question is answered. The answer streams as lines of JSON: steps, then HTML or an error.

form.js asks, and clears the answer when a field changes. Here each answer gets the heading that names its question.
"""

import asyncio
import json
import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator

import anyio
from fastapi import Response
from fastapi.responses import StreamingResponse
from markupsafe import Markup

from npuscope.api.targets import resolve_target
from npuscope.errors import NpuscopeError
from npuscope.hub import library
from npuscope.hub.errors import BugError
from npuscope.hub.pages.rendering import fill
from npuscope.hub.rest.requests import Checked
from npuscope.hub.state import HubState
from npuscope.options import BY_KEY, chosen
from npuscope.progress import Progress

_STEP_PERIOD_S = 0.2

log = logging.getLogger(__name__)


def answering(hub: HubState, question: Checked, work: Callable[[Progress], Awaitable[str]]) -> Response:
    """`work` gives the answer's HTML."""
    return StreamingResponse(_lines(hub, question, work), media_type="application/x-ndjson")


async def _lines(
    hub: HubState, question: Checked, work: Callable[[Progress], Awaitable[str]]
) -> AsyncIterator[str]:
    steps = ["Waiting for others' questions to be answered"]

    async def last_line() -> dict[str, str]:
        try:
            asked = await anyio.to_thread.run_sync(list, _described(hub, question))
            return {"html": fill("parts/answer.html", asked=asked, answer=Markup(await work(steps.append)))}
        except NpuscopeError as error:
            return {"detail": str(error)}
        except Exception as error:  # the reply has begun, so the app's own handler cannot say it
            log.exception("A question failed")
            return {"detail": str(BugError.of(error))}

    task = asyncio.create_task(last_line())
    try:
        while (await asyncio.wait([task], timeout=_STEP_PERIOD_S))[1]:
            yield json.dumps({"step": steps[-1]}) + "\n"
        yield json.dumps(task.result()) + "\n"
    finally:
        task.cancel()  # whoever leaves the page frees its core


def _described(hub: HubState, question: Checked) -> Iterator[tuple[str, str]]:
    """The label and the value of each field that was given."""
    for key, value in chosen(question.model_dump()).items():
        values = value if isinstance(value, list) else [value]
        if key in ("model_id", "converted"):
            values = [library.find_model(hub.database, value).name]
        elif key == "models":
            values = [
                f"{library.find_model(hub.database, each['model_id']).name} at {each['rate']}"
                for each in value
            ]
        elif key == "power":
            values = [resolve_target(name).name for name in value]
        elif key == "text":
            values = ["as above"]
        elif key in ("target", "targets"):
            values = [resolve_target(name).name for name in values]
        elif key == "engine":
            values = [value.upper()]
        elif isinstance(value, bool):
            values = ["yes" if value else "no"]
        label = BY_KEY[key].label if key in BY_KEY else key.replace("_", " ").capitalize()
        yield label, ", ".join(map(str, values))

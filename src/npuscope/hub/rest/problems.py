"""The error replies of the API, as its schema documents them."""

from typing import Any

from pydantic import Field

from npuscope.profile import Record

_MEANINGS = {
    400: "A file or value is unusable",
    401: "The token is missing, wrong or revoked",
    403: "The Host or Origin is foreign",
    404: "The run, model or device does not exist",
    409: "The state of the run, model or farm rules it out",
    413: "The body is too large",
    422: "The request does not match this schema",
    503: "The database is unavailable",
}


class Problem(Record):
    detail: str = Field(description="The cause and the next step, as the command line would give them")


def problems(*statuses: int) -> dict[int | str, dict[str, Any]]:
    return {status: {"model": Problem, "description": _MEANINGS[status]} for status in statuses}

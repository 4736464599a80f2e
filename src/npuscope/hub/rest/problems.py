"""The error replies of the API, as its schema documents them."""

from typing import Any

from pydantic import BaseModel, Field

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


class Problem(BaseModel):
    detail: str = Field(description="The cause and the next step")
    fields: dict[str, str] = Field({}, description="What is wrong with each bad key, if keys are at fault")


def problems(*statuses: int) -> dict[int | str, dict[str, Any]]:
    return {status: {"model": Problem, "description": _MEANINGS[status]} for status in statuses}

"""The farm, and whether the hub is well."""

from typing import Literal

from fastapi import APIRouter

from npuscope.errors import ToolError
from npuscope.hub.rest.problems import problems
from npuscope.hub.state import Hub
from npuscope.profile import Record
from npuscope.results.hub import Farm

router = APIRouter(tags=["Farm"])
open_router = APIRouter(tags=["Farm"], responses=problems(403, 503))


class Health(Record):
    status: Literal["ok"] = "ok"


@router.get("/devices")
def get_devices(hub: Hub) -> Farm:
    """The boards, the workers that offer them, and the queue."""
    return hub.farm()


@open_router.get("/health")
def get_health(hub: Hub) -> Health:
    """It needs no token."""
    try:
        with hub.database.read():
            return Health()
    except ToolError as error:  # its message says where the database is, which is not for strangers
        raise ToolError("The hub cannot reach its database.") from error

"""A simulation that first optimises its model for the chip."""

from pathlib import Path
from typing import Any

from npuscope.hub import library
from npuscope.profile import Profile
from npuscope.results.hub import OptimizeOptions
from npuscope.results.optimization import Optimization
from npuscope.store.database import Database


def task(
    database: Database, wanted: OptimizeOptions, options: dict[str, Any], folder: Path
) -> dict[str, Any]:
    """The keywords of `run_task`. `options` are the simulation's, and the result's files go to `folder`."""
    options = options | wanted.model_dump(exclude={"data_id"}) | {"folder": str(folder)}
    files = {}
    if wanted.data_id:
        files["data"] = library.data_file(database, wanted.data_id)
        options["data_name"] = files["data"].name
    return {"options": options, "files": files}


def profile_of(result: Optimization) -> Profile:
    """The run's profile. It has the warnings on the proof too, so that the history shows them."""
    of_proof = [each for each in result.warnings if each not in result.after.warnings]
    return result.after.model_copy(update={"warnings": [*result.after.warnings, *of_proof]})

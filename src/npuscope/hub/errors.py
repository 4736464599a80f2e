"""The refusals that only a hub makes, and the HTTP status of each error."""

from npuscope.errors import InputError, NotFoundError


class ConflictError(InputError):
    """The request is well formed, but the state of the run, model or farm rules it out."""


def status_of(error: Exception) -> int:
    for kind, status in ((NotFoundError, 404), (ConflictError, 409), (InputError, 400)):
        if isinstance(error, kind):
            return status
    return 503

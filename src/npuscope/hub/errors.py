"""The refusals that only a hub makes, and the HTTP status of each error."""

from npuscope.errors import InputError, NotFoundError, ToolError


class ConflictError(InputError):
    """The request is well formed, but the state of the run, model or farm rules it out."""


class FieldsError(InputError):
    """What is wrong with each bad key of a request. A page shows it by the field's label."""

    def __init__(self, fields: dict[str, str], *, breaks_schema: bool = False) -> None:
        super().__init__(" ".join(f"{key}: {problem}" for key, problem in fields.items()))
        self.fields, self.breaks_schema = fields, breaks_schema


class BugError(ToolError):
    """A fault of npuscope's own, which must not pass for an outage or a bad file."""

    @classmethod
    def of(cls, error: BaseException) -> "BugError":
        return cls(f"npuscope failed: {error!r}\nThis is a bug in npuscope. The hub's log has the traceback.")


def status_of(error: Exception) -> int:
    if isinstance(error, FieldsError) and error.breaks_schema:
        return 422
    for kind, status in ((NotFoundError, 404), (ConflictError, 409), (InputError, 400), (BugError, 500)):
        if isinstance(error, kind):
            return status
    return 503

"""A child's simulation."""

from typing import Any

from npuscope.api.estimating import estimate
from npuscope.api.models import ModelSource, read_model
from npuscope.profile import Profile
from npuscope.progress import Progress


def simulate(
    model: ModelSource,
    *,
    converted: bytes | None = None,
    converted_name: str = "",
    progress: Progress,
    **options: Any,
) -> Profile:
    conversion = None if converted is None else read_model(converted, converted_name)
    return estimate(model, converted=conversion, save=False, progress=progress, **options)

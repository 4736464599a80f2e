"""The vision pipeline on the board. numpy and Pillow load only when there are images."""

from __future__ import annotations

from typing import Any

from ..job import Job
from ..memory import peak_rss_bytes
from .stages import Stages
from .trials import run_trials
from .verify import compare_with_cpu


def run(job: Job) -> dict[str, Any]:
    stages = Stages(job)
    result: dict[str, Any] = {}
    if job.params["depth"] is not None:
        result.update(run_trials(job, stages))
        result["peak_rss_bytes"] = peak_rss_bytes()
    if job.params["reference"]:
        result["comparison"] = compare_with_cpu(job, stages)
    result["skipped"] = sorted(stages.skipped.items())
    result["predictions"] = [[item, *found] for item, found in sorted(stages.predictions.items())]
    return result

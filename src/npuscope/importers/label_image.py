"""The output of TFLite's `label_image` example on Linux, and of NXP's Python version of it."""

import re

from npuscope.errors import InputError
from npuscope.importers import linux_run
from npuscope.importers.capture import REAL
from npuscope.importers.delegation import read_delegation
from npuscope.importers.reading import Reading

_RECAPTURE = "Save all that label_image prints, with `> run.log 2>&1`."
_TIME = re.compile(rf"(?:average time|Inference time): +({REAL}) ?ms")
_WARM_UP = "Warm-up time:"
_NATIVE = linux_run.Program("label_image", "Loaded model ", lambda text: bool(_TIME.search(text)))


def recognises(text: str) -> bool:
    return "resolved reporter" in text or _WARM_UP in text or "INFO: average time: " in text


def read(text: str) -> Reading:
    profile = linux_run.new_profile()
    text = linux_run.last_run(profile, text, _NATIVE)
    times = {float(time) for time in _TIME.findall(text)}
    if len(times) > 1:
        raise InputError(f"The log holds {len(times)} runs of label_image. Give each run a file of its own.")
    if not any(times):
        raise InputError(f"The label_image log is truncated: it has no time. {_RECAPTURE}")
    delegation = read_delegation(text)
    if _NATIVE.opening in text or delegation.delegate:
        linux_run.describe_run(profile, text, delegation)
    elif _WARM_UP in text:  # the script prints no first line
        profile.warn("engine_unknown", "The log does not show which hardware ran the model.")
    else:
        raise InputError(
            "The label_image log is truncated: its beginning, which shows what hardware ran the model, "
            f"is missing. {_RECAPTURE}"
        )
    profile.latency.ms = times.pop()
    profile.warn(
        "no_layers",
        "Only label_image's time is read. benchmark_model --enable_op_profiling=true gives layers.",
    )
    linux_run.add_driver_output(profile, text, delegation, inferences=None, warmup=1, is_timed=True)
    return Reading(profile, delegation=delegation)

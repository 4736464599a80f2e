"""A child's actions that take uploads and make files. Files cross over in a folder of the hub's."""

import contextlib
import hashlib
import re
import zipfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeVar

from npuscope.api import optimizing, packaging, sample_data, workloads
from npuscope.api.models import Graph, ModelSource, read_model
from npuscope.api.saving import finish_run
from npuscope.errors import InputError, ToolError
from npuscope.process.cleanup import scratch_folder, writing_scratch
from npuscope.progress import Progress
from npuscope.results.hub import OPTIONS, SampleData
from npuscope.results.optimization import Optimization
from npuscope.results.package import Package
from npuscope.results.workload import WorkloadCheck, WorkloadFit
from npuscope.store.rows import file_id

_R = TypeVar("_R")
_NAME_CHARACTERS = 56  # of up to four bytes each, and a file's name may have 255


def survey(data: bytes, name: str) -> SampleData:
    kind, count = sample_data.survey(data, name)
    sha256 = hashlib.sha256(data).hexdigest()
    return SampleData(
        id=file_id(name, sha256), name=name, sha256=sha256, size_bytes=len(data), kind=kind, count=count
    )


def optimize(
    model: Graph | str,
    *,
    target: str,
    folder: str,
    data: bytes | None = None,
    data_name: str = "",
    progress: Progress,
    **options: Any,
) -> Optimization:
    source = model if isinstance(model, str) else model.name
    stem = _file_name(re.sub(rf"(?i)^sample:|(_{re.escape(target)})?\.(tflite|lite|onnx)$", "", source))
    # With relative paths, messages name the user's files and nothing of the server's.
    with contextlib.chdir(folder):
        if data is not None:
            progress("Unpacking the samples")
            options["data"] = Path(_file_name(data_name))
            sample_data.unpack(data, data_name, options["data"])
        result = optimizing.optimize(model, target, f"{stem}_{target}.tflite", progress=progress, **options)
    asked = {key: options.get(key) for key in OPTIONS["simulated"] if key not in ("engine", "input_shapes")}
    result.after = finish_run(result.after, name=None, save=False, asked=asked)
    return result


def package(
    model: ModelSource,
    *,
    output: str | None = None,
    package_name: str | None = None,
    converted: bytes | None = None,
    converted_name: str = "",
    progress: Progress,
    **options: Any,
) -> Package:
    conversion = None if converted is None else read_model(converted, converted_name)
    try:
        contents = packaging.package_contents(
            model, name=package_name, converted=conversion, progress=progress, **options
        )
    except ToolError as error:  # such as a missing compiler, which the user can make up for
        raise InputError(str(error)) from error
    made = contents.package
    if output:
        with (
            writing_scratch(),
            zipfile.ZipFile(output, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
        ):
            for name, content in contents.files.items():
                archive.writestr(f"{made.stem}/{name}", content)
    return made


def fit_workload(progress: Progress, **keywords: Any) -> WorkloadFit:
    return _judged(workloads.fit_workload, progress=progress, **keywords)


def check_workload(progress: Progress, **keywords: Any) -> WorkloadCheck:
    return _judged(workloads.check_workload, progress=progress, **keywords)


def _judged(
    judge: Callable[..., _R],
    source: str | Mapping[str, Any],
    uploads: Mapping[str, tuple[str, str]],
    **keywords: Any,
) -> _R:
    """`uploads` has the id and name for each `file` of the workload. Its bytes are the keyword file_ID."""
    with scratch_folder("workload") as folder:
        paths = {file: folder / model_id / _file_name(name) for file, (model_id, name) in uploads.items()}
        with writing_scratch():
            for path in set(paths.values()):
                path.parent.mkdir()
                path.write_bytes(keywords.pop(f"file_{path.parent.name}"))
        return judge(workloads.parse_workload(source), resolve=paths.__getitem__, **keywords)


def _file_name(name: str) -> str:
    """A user's name for a file, as one that any file system takes."""
    return re.sub(r'[\x00-\x1f\\/:*?"<>|]', "_", name)[-_NAME_CHARACTERS:].strip(". ") or "upload"

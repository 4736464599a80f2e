"""Refits a chip to the user's own measurements."""

from collections.abc import Iterator, Sequence

from npuscope.analysis.judge import distrust
from npuscope.api.runs import RunSource, load_run, stored_model
from npuscope.errors import InputError
from npuscope.graph.load import ModelSource, load_graph
from npuscope.graph.model import Graph
from npuscope.graph.reader import read_graph
from npuscope.importers.target_facts import apply_target
from npuscope.profile import Notice, Profile
from npuscope.progress import Progress, quiet
from npuscope.results.calibration import CalibratedRun, Calibration
from npuscope.targets.catalog import get_target, lineage
from npuscope.targets.saving import check_new_id, save_calibrated
from npuscope.targets.schema import Target
from npuscope.units import format_estimate, format_ms

_FAR_FACTOR = 3


def calibrate(
    runs: Sequence[RunSource],
    target: str,
    *,
    models: Sequence[ModelSource] = (),
    name: str | None = None,
    save: bool = True,
    progress: Progress = quiet,
) -> Calibration:
    """Refit `target` to measured or imported runs, and save the result as the target `name`.

    A run's model is found among `models` by its hash, or in the history. An entry `"RUN=MODEL"` names the
    original of a run that was made with a compiled file, or that was imported without its model.
    """
    from npuscope.estimators import calibration

    if not runs:
        raise InputError("Give at least one measured run.")
    base = get_target(target)
    new_id = name or f"{base.id}-calibrated"
    check_new_id(new_id, base)
    paired, loose = _sort_models(models, [str(run) for run in runs if not isinstance(run, Profile)])
    profiles = [load_run(run) for run in runs]
    warnings = [warning for profile in profiles for warning in _vet(profile, base)]
    graphs = [
        _model_of(profile, paired.get("" if isinstance(run, Profile) else str(run)), loose)
        for run, profile in zip(runs, profiles, strict=True)
    ]
    measured = [calibration.observe(*pair, base, progress) for pair in zip(profiles, graphs, strict=True)]
    progress("Fitting")
    before = [calibration.current(base).predict(run.whole)[0] for run in measured]
    warnings += _far_runs(profiles, before)
    after = calibration.left_out_ms(measured, base)
    if after is None:
        message = "With one model, nothing can be left out to check the fit. Three or more give a range of your own."
        warnings.append(Notice(code="one_model", message=message))
    engines = calibration.engine_tables(measured, base, after)
    return Calibration(
        target=new_id,
        based_on=base.id,
        path=str(save_calibrated(new_id, base, len(runs), engines)) if save else None,
        runs=[
            CalibratedRun(
                id=profiles[index].id,
                model=graphs[index].name,
                engine=run.engine,
                measured_ms=run.whole.ms,
                before_ms=before[index],
                after_ms=after[index] if after else None,
            )
            for index, run in enumerate(measured)
        ],
        error_before=calibration.median_error(measured, before),
        error_after=calibration.median_error(measured, after) if after else None,
        warnings=warnings,
    )


def _sort_models(models: Sequence[ModelSource], runs: list[str]) -> tuple[dict[str, Graph], dict[str, Graph]]:
    """The models that name their run, by run; and the others, by hash."""
    paired, loose = {}, {}
    for model in models:
        if run := next((run for run in runs if isinstance(model, str) and model.startswith(f"{run}=")), None):
            paired[run] = load_graph(str(model).removeprefix(f"{run}="))
        else:
            graph = load_graph(model)
            loose[graph.sha256] = graph
    return paired, loose


def _vet(profile: Profile, target: Target) -> list[Notice]:
    label, latency = profile.name or profile.id, profile.latency
    if latency.basis != "measured":
        raise InputError(
            f"The run {label} is an estimate. Calibrate with runs from 'npuscope run' or 'import'."
        )
    if not latency.ms or latency.ms < 0 or latency.scope != "whole" or profile.engine is None:
        raise InputError(
            f"The run {label} has no time for the whole inference on a known engine. Leave it out."
        )
    if cause := distrust("time", profile.warnings, f"The time of the run {label}"):
        raise InputError(f"{cause}\nLeave it out.")
    if profile.type == "mcu" and target.kind != "mcu":
        raise InputError(f"The run {label} is of an MCU core, and {target.id} runs Linux. Leave it out.")
    if profile.target in (None, "host"):
        apply_target(profile.model_copy(deep=True), target)  # it refuses a run on another chip's NPU
        origin = "was made on a PC" if profile.target else "names no chip"
        message = f"The run {label} {origin}. It is taken to be of the {target.name}."
        return [Notice(code="unknown_chip", message=message)]
    if profile.target not in lineage(target):
        raise InputError(f"The run {label} is of {profile.target}, not of {target.id}. Leave it out.")
    return []


def _far_runs(profiles: list[Profile], estimates_ms: list[float]) -> Iterator[Notice]:
    for profile, estimate_ms in zip(profiles, estimates_ms, strict=True):
        if not 1 / _FAR_FACTOR <= (profile.latency.ms or 0) / estimate_ms <= _FAR_FACTOR:
            yield Notice(
                code="far_from_estimate",
                message=f"The run {profile.name or profile.id} took {format_ms(profile.latency.ms)}, against an "
                f"estimate of {format_estimate(estimate_ms)}. Check its model, chip and clock: "
                "it moves every estimate.",
            )


def _model_of(profile: Profile, paired: Graph | None, given: dict[str, Graph]) -> Graph:
    """The run's model, at the input size at which it ran."""
    sha256, name = profile.model.sha256, profile.model.name or "model"
    shapes = profile.settings.get("input_shapes")
    sizes = [str(shape) for shape in shapes] if isinstance(shapes, list) else []
    asked = profile.settings.get("asked")
    was_chosen = isinstance(asked, dict) and "signature" in asked
    signature = profile.interface.signature if profile.interface and was_chosen else None
    if paired:
        return load_graph(paired, sizes, signature)
    graph = None
    if sha256 in given:
        graph = load_graph(given[sha256], sizes, signature)
    elif name.startswith("sample:"):
        graph = load_graph(name, sizes)
    elif sha256 and (data := stored_model(sha256)):
        graph = read_graph(data, name, sizes, signature)
    if graph is None or graph.compilation:
        raise InputError(
            f"The original model of the run {profile.name or profile.id} is not known.\n"
            "Name it with --model RUN=MODEL, writing RUN as you did in the list of runs."
        )
    return graph

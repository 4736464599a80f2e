"""Loads the measurements of a calibration folder as observations that the fit can price."""

import csv
import functools
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from npuscope.estimators.fitting import Observation
from npuscope.estimators.options import Options
from npuscope.estimators.scenario import prepare
from npuscope.estimators.schedule import schedule
from npuscope.graph.load import load_graph
from npuscope.targets.catalog import get_target

# Models that share a design are left out together. The names serve only for that.
FAMILIES = {
    "DeepLab": "DeepLab",
    "MobileNet v1": "MobileNet v1",
    "MobileNet v2": "MobileNet v2",
    "DS-CNN": "DS-CNN",
    "selfie": "selfie segmenter",
    "UltraFace": "UltraFace",
    "YOLOv8": "YOLOv8",
    "NanoDet": "ShuffleNet v2",
    "FastestDet": "ShuffleNet v2",
}
STANDS_FOR = {"imxrt1050": "imxrt1060"}
STAND_IN_WEIGHT = 0.5
# All the layers of one run weigh as much as this many whole-model rows.
LAYERS_WEIGHT = 4.0


@dataclass
class Row:
    target: str
    engine: str
    threads: int
    family: str
    model: str
    exact: bool
    observation: Observation
    is_layer: bool = False
    vela_ms: float | None = None


def owner(target, unit):
    """The target whose file holds the coefficients of this engine."""
    return getattr(target, unit).like or target.id


def load(folder: Path) -> list[Row]:
    @functools.cache
    def graph(name):
        return load_graph(folder.parent / "models" / name)

    @functools.cache
    def planned(name, target, options):
        scenario = prepare(graph(name), get_target(STANDS_FOR.get(target, target)), options)
        plan = schedule(scenario)
        if any(warning.code == "vela_failed" for warning in plan.warnings):
            raise SystemExit(f"{name}: {plan.warnings[0].message}")
        return scenario.target, plan

    def row(fields, *, is_layer):
        threads = int(fields["threads"] or 1)
        weights = "flash" if "xSPI flash" in fields.get("note", "") else "auto"
        options = Options(fields["engine"], threads, weights=weights, vendor_tools=False)
        target, plan = planned(fields["model_file"], fields["target"], options)
        steps = [plan.steps[int(fields["op_index"])]] if is_layer else plan.steps
        exact = fields.get("match", "exact") == "exact"
        observation = Observation(
            steps,
            target,
            lambda unit, name: (owner(target, unit), unit, name),
            float(fields["latency_ms"]),
            1.0 if exact else STAND_IN_WEIGHT,
        )
        family = next(
            (name for word, name in FAMILIES.items() if word in fields["model"]), fields["model_file"]
        )
        vela_ms = plan.settings["vela_cycles"] / 1e6 if "vela_cycles" in plan.settings else None
        return Row(
            target.id,
            fields["engine"],
            threads,
            family,
            fields["model_file"],
            exact,
            observation,
            is_layer,
            vela_ms,
        )

    rows = [
        row(fields, is_layer=False)
        for fields in _read(folder / "measurements.csv")
        if fields["model_file"] and "Not for fitting" not in fields["note"]
    ]
    rows += [
        row(fields, is_layer=True)
        for fields in _read(folder / "layers.csv")
        if fields["model_file"] and fields["op_index"]
    ]
    _share_weights(rows)
    return rows


def _read(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def _share_weights(rows):
    """Repeats of one measurement count as one."""

    def measurement(row):
        return row.target, row.engine, row.threads, row.model, row.is_layer

    repeats = Counter(map(measurement, rows))
    for row in rows:
        count = repeats[measurement(row)]
        row.observation.weight *= min(1.0, LAYERS_WEIGHT / count) if row.is_layer else 1 / count

"""Loads the measurements as observations that the fit can price."""

import functools
from collections import Counter
from dataclasses import dataclass

from fetch_models import MEASUREMENTS, models_folder, read_rows
from rebuilt_models import RECIPES, rebuilt

from npuscope.estimators.cost import Prices
from npuscope.estimators.fitting import Observation
from npuscope.estimators.neutron.releases import other_releases
from npuscope.estimators.options import Options
from npuscope.estimators.scenario import prepare
from npuscope.estimators.schedule import schedule
from npuscope.estimators.uncertainty import unmeasured_work
from npuscope.estimators.xnnpack.runtimes import other_runtime_ms
from npuscope.graph.load import load_graph
from npuscope.graph.reader import read_graph
from npuscope.targets.catalog import get_target, read_target

# A chip that has no file in npuscope is scored as this one.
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
    is_layer: bool
    observation: Observation
    cpu_owner: str
    widening: float
    """The factor by which unmeasured work widens its range."""
    other_runtime: float
    """Its time on the other kind of runtime, to which its range reaches, over its own."""
    other_releases: list[float]
    """The same for each placement that another Neutron converter may choose."""
    vela_ms: float | None


def owner(target, unit):
    """The target whose file holds the coefficients of this engine."""
    return getattr(target, unit).like or target.id


@functools.cache
def _target(name):
    path = MEASUREMENTS / "chips" / f"{name}.toml"
    return read_target(path) if path.exists() else get_target(name)


def _graph(name):
    path = models_folder() / name
    if path.exists():
        return load_graph(path)
    if name in RECIPES:
        return read_graph(rebuilt(name), name)
    raise SystemExit(f"{path} is absent. Run benchmarks/fetch_models.py first.")


def load() -> list[Row]:
    graph = functools.cache(_graph)
    families = {entry["file"]: entry["family"] for entry in read_rows("models.csv")}

    @functools.cache
    def planned(name, target, options):
        scenario = prepare(graph(name), _target(target), options)
        plan = schedule(scenario)
        if options.engine == "npu" and scenario.target.npu.family == "ethos-u" and plan.basis != "vendor":
            raise SystemExit(f"{name}: {plan.warnings[0].message}")
        ms = Prices(scenario.target).total_ms(plan.steps)
        other_runtime = (other_runtime_ms(scenario, plan) or ms) / ms
        releases = [other_ms / ms for other_ms in other_releases(scenario, plan).totals_ms]
        return scenario.target, plan, unmeasured_work(plan.steps, scenario.target)[0], other_runtime, releases

    def row(fields):
        name, threads, is_layer = fields["model"], int(fields.get("threads", 1)), "operator" in fields
        places = {key: fields.get(key, "auto") for key in ("arena", "weights")}
        options = Options(fields["engine"], threads, vendor_tools=False, **places)
        target, plan, widening, other_runtime, releases = planned(name, fields["target"], options)
        exact = fields.get("exact", "1") == "1"
        observation = Observation(
            [plan.steps[int(fields["operator"])]] if is_layer else plan.steps,
            target,
            lambda unit, name: (owner(target, unit), unit, name),
            float(fields["latency_ms"]),
            1.0 if exact else STAND_IN_WEIGHT,
        )
        return Row(
            target=STANDS_FOR.get(target.id, target.id),
            engine=fields["engine"],
            threads=threads,
            family=families[name],
            model=name,
            exact=exact,
            is_layer=is_layer,
            observation=observation,
            cpu_owner=owner(target, "cpu"),
            widening=widening,
            other_runtime=other_runtime,
            other_releases=releases,
            vela_ms=plan.settings["vela_cycles"] / 1e6 if "vela_cycles" in plan.settings else None,
        )

    rows = [row(fields) for name in ("latencies.csv", "layers.csv") for fields in read_rows(name)]
    _share_weights(rows)
    return rows


def _share_weights(rows):
    """Repeats of one measurement count as one."""

    def measurement(row):
        return row.target, row.engine, row.threads, row.model, row.is_layer

    repeats = Counter(map(measurement, rows))
    for row in rows:
        count = repeats[measurement(row)]
        row.observation.weight *= min(1.0, LAYERS_WEIGHT / count) if row.is_layer else 1 / count

"""A diff and a check in words, so that the terminal, Markdown and HTML all say the same thing."""

from collections import Counter
from dataclasses import dataclass

from npuscope.results.check import Gates
from npuscope.results.diff import ComparedRun, Diff, LayerDiff, LayerSide
from npuscope.units import UNKNOWN, format_bytes, format_time, list_text

CHANGE_NAMES = {
    "matched": "matched",
    "added": "added",
    "removed": "removed",
    "moved_to_cpu": "moved to CPU",
    "moved_from_cpu": "moved off CPU",
    "unmatched": "unmatched",
}
DIFF_VERDICTS = {
    "faster": "B is faster",
    "slower": "B is slower",
    "same": "No change",
    "within_noise": "No clear difference",
    "unknown": "Cannot tell",
}


def check_text(check: Gates) -> str:
    counts: Counter[str] = Counter(gate.verdict for gate in check.gates)
    words = {"pass": "passed", "fail": "failed", "inconclusive": "inconclusive"}
    return ", ".join(f"{counts[verdict]} {word}" for verdict, word in words.items() if verdict in counts)


def _signed(text: str, value: float) -> str:
    return ("+" if value > 0 else "-" if value < 0 else "") + text


def _delta_ms_text(ms: float, diff: Diff) -> str:
    """It has the digits of the rougher run. One under a tenth of a microsecond is not worth a sign."""
    basis = diff.b.latency.basis if diff.a.latency.basis == "measured" else diff.a.latency.basis
    return _signed(format_time(abs(ms), basis), ms) if abs(ms) >= 1e-4 else format_time(0, basis)


def diff_facts(diff: Diff) -> list[tuple[str, str]]:
    """What changed from A to B."""
    time = UNKNOWN if diff.delta_share is None else f"{diff.delta_share:+.1%}"
    if diff.delta_ms is not None:
        time = f"{_delta_ms_text(diff.delta_ms, diff)} ({time})"
    arena = diff.delta_arena_bytes
    counts: Counter[str] = Counter(layer.change for layer in diff.layers)
    layers = ", ".join(f"{counts[key]:,} {name}" for key, name in CHANGE_NAMES.items() if key in counts)
    return [
        ("Time", time),
        ("Arena", UNKNOWN if arena is None else _signed(format_bytes(abs(arena)), arena)),
        ("Layers", layers or UNKNOWN),
    ]


@dataclass(frozen=True)
class LayerRow:
    """A layer of a diff. Its costs are times, or cycles where no layer has a time in both runs."""

    layer: LayerDiff
    name: str
    op: str
    unit: str
    costs: tuple[float | None, float | None, float | None]
    texts: tuple[str, str, str]

    @property
    def delta(self) -> float | None:
        return self.costs[2]

    @property
    def change(self) -> str:
        return CHANGE_NAMES[self.layer.change]

    @property
    def ids(self) -> str:
        """The number that each run gives its first node, once if they agree."""
        a, b = (str(side.nodes[0]) if side and side.nodes else "-" for side in (self.layer.a, self.layer.b))
        return a if a == b else f"{a}\u2192{b}"

    @property
    def way(self) -> str:
        """Slower, faster or nothing. A difference too small to be shown is neither."""
        return {"+": "slower", "-": "faster"}.get(self.texts[2][0], "")


def in_cycles(diff: Diff) -> bool:
    pairs = [layer for layer in diff.layers if layer.a and layer.b]
    timed = any(layer.delta_ms is not None for layer in pairs)
    return not timed and any(layer.delta_cycles is not None for layer in pairs)


def layer_rows(diff: Diff) -> list[LayerRow]:
    cycles = in_cycles(diff)

    def cost_text(cost: float | None, run: ComparedRun) -> str:
        return f"{cost:,.0f}" if cycles and cost is not None else format_time(cost, run.latency.basis)

    def delta_text(delta: float) -> str:
        return _signed(cost_text(abs(delta), diff.b), delta) if cycles else _delta_ms_text(delta, diff)

    def cost_of(side: LayerSide | None) -> float | None:
        return None if side is None else side.cycles if cycles else side.ms

    rows = []
    for layer in diff.layers:
        sides = [side for side in (layer.b, layer.a) if side]
        finest = max(sides, key=lambda side: len(side.nodes))
        name = sides[0].name
        if len(finest.nodes) > 1:
            coarsest = min(sides, key=lambda side: len(side.nodes))
            name = f"{coarsest.name.partition(';')[0]} ({len(finest.nodes)} nodes)"
        units = dict.fromkeys("+".join(side.units).upper() for side in reversed(sides))
        before, after = cost_of(layer.a), cost_of(layer.b)
        delta = layer.delta_cycles if cycles else layer.delta_ms
        texts = (
            cost_text(before, diff.a) if layer.a else "",
            cost_text(after, diff.b) if layer.b else "",
            UNKNOWN if delta is None else delta_text(delta),
        )
        op, unit = list_text(finest.ops, 3), "\u2192".join(units)
        rows.append(LayerRow(layer, name, op, unit, (before, after, delta), texts))
    return rows

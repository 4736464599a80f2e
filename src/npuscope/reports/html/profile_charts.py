"""The charts of a profile. Each function gives `None` when the profile lacks its figures."""

import math
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace

from npuscope.profile import ArenaMap, Buffer, Node, Profile
from npuscope.reports.breakdown import Breakdown, Row
from npuscope.reports.html import charts
from npuscope.reports.html.charts import Chart, Json, hover, label, limit_line
from npuscope.reports.timeline import Slice, inference_slices, pipeline_slices
from npuscope.reports.wording import share_text
from npuscope.units import format_bytes, format_ms

# A browser draws a few thousand bars quickly.
_MOST_NESTED = 3000
_MOST_SAMPLES = 5000
_LEAST_LABELLED_SHARE = 0.05
_LEAST_OUTLINED_SHARE = 0.003
_PIXELS_PER_LANE = 26


def timeline(profile: Profile, breakdown: Breakdown) -> Chart | None:
    slices = [each for each in inference_slices(profile, breakdown) if each.length]
    if not slices:
        return None
    slices.sort(key=lambda each: each.track == "CPU")
    unknown = sum(row.cost is None for row in breakdown.layers)
    note = f"Nodes of unknown cost are left out: {unknown:,}." if unknown else ""
    if len(drawn := _coarse(slices)) < len(slices):
        note += " Neighbouring nodes that are too short to see are drawn as one."
    return _lanes("Timeline", drawn, breakdown, "cycles" if breakdown.in_cycles else "ms", note.strip())


def _coarse(slices: list[Slice]) -> list[Slice]:
    """Of very many slices, the short ones that start close together in a lane become one, of their length."""
    if len(slices) <= charts.MOST_BARS:
        return slices
    grain = max(each.end for each in slices) / charts.FEW_BARS or 1
    groups: dict[object, list[Slice]] = defaultdict(list)
    for index, each in enumerate(slices):
        place = (each.track, each.depth, each.node and each.node.unit, each.start // grain)
        groups[place if (each.length or 0) < grain else index].append(each)
    return [group[0] if len(group) == 1 else _joined(group) for group in groups.values()]


def _joined(group: list[Slice]) -> Slice:
    """A slice for several, which names the longest of them."""
    longest = max(group, key=lambda each: each.length or 0)
    length = sum(each.length or 0 for each in group)
    return replace(longest, start=group[0].start, length=length, count=len(group))


def pipeline_timeline(profile: Profile, breakdown: Breakdown) -> Chart | None:
    if profile.pipeline is None:
        return None
    slices = pipeline_slices(profile, _coarse(inference_slices(profile, breakdown)), _MOST_NESTED)
    if not slices:
        return None
    nested = any(each.node for each in slices)
    note = "Layers are timed in a separate pass, and scaled to fit the first inferences." if nested else ""
    return _lanes("Pipeline timeline", slices, breakdown, "ms", note)


def _lanes(title: str, slices: list[Slice], breakdown: Breakdown, unit: str, note: str) -> Chart:
    depths: dict[str, int] = defaultdict(int)
    for each in slices:
        depths[each.track] = max(depths[each.track], each.depth)
    tops, lanes = {}, 0.0
    for track, depth in depths.items():
        tops[track], lanes = lanes, lanes + depth + 1.25
    end = max(each.end for each in slices)

    groups: dict[str, list[Slice]] = defaultdict(list)
    for each in slices:
        # Frames alternate between two shades, so that one can be followed through the stages.
        groups[each.node.unit if each.node else f"stage-{(each.frame or 0) % 2}"].append(each)
    data = []
    for colour, group in groups.items():
        labelled = [(each.length or 0) >= end * _LEAST_LABELLED_SHARE for each in group]
        # An outline would hide a bar that is about a pixel wide.
        outlines = [0.6 * ((each.length or 0) >= end * _LEAST_OUTLINED_SHARE) for each in group]
        data.append(
            {
                "type": "bar",
                "orientation": "h",
                "width": 0.92,
                "base": [each.start for each in group],
                "x": [each.length for each in group],
                "y": [tops[each.track] + each.depth for each in group],
                "text": [
                    _caption(each) if shown else "" for each, shown in zip(group, labelled, strict=True)
                ],
                "textposition": "inside",
                "insidetextanchor": "middle",
                "textangle": 0,
                "textfont": {"color": "--on-accent", "size": 11},
                "hovertext": [_slice_hover(each, breakdown) for each in group],
                "marker": {"color": f"--{colour}", "line": {"color": "--surface", "width": outlines}},
            }
        )
    ticks = {"tickvals": list(tops.values()), "ticktext": [label(track, 24) for track in tops]}
    layout = {
        "height": round(80 + max(lanes, 2) * _PIXELS_PER_LANE),
        "uniformtext": {"mode": "hide", "minsize": 9},
        "barmode": "overlay",
        "xaxis": {"title": {"text": unit}, "showgrid": True},
        "yaxis": {**ticks, "range": [lanes - 0.6, -0.65], "showgrid": False},
    }
    return Chart(title, data, layout, note)


def _caption(each: Slice) -> str:
    return label(each.node.op if each.node else each.name if each.frame is None else str(each.frame), 20)


def _slice_hover(each: Slice, breakdown: Breakdown) -> str:
    frame = [] if each.frame is None else [f"frame {each.frame}"]
    if node := each.node:
        others = [f"the longest of {each.count:,} nodes here"] if each.count > 1 else []
        return _node_hover(node, breakdown.cost_text(breakdown.cost(node)), *others, *frame)
    return hover(each.name, *frame, format_ms(each.length))


def _node_hover(node: Node, *lines: str) -> str:
    return hover(node.name, f"node {node.id}: {node.op} on the {node.unit.upper()}", *lines)


def _node_bars(
    rows: list[Row],
    name: str,
    colour: str,
    value: Callable[[Row], float | None],
    text: Callable[[Row], str],
    size: Callable[[Row], float | None] | None = None,
) -> Json:
    """A bar for each row, at its place among `rows`. The rows that `value` gives `None` for leave a gap.

    Of very many rows only the largest are drawn. The series of one chart agree on them by sharing `size`.
    """
    places = charts.drawn_places(len(rows), lambda place: (size or value)(rows[place]))
    bars = [(place, height) for place in places if (height := value(rows[place])) is not None]
    return {
        "type": "bar",
        "name": name,
        "x": [place for place, _ in bars],
        "y": [height for _, height in bars],
        "width": charts.bar_width(len(rows)),
        "hovertext": [_node_hover(rows[place].node, text(rows[place])) for place, _ in bars],
        "marker": {"color": colour},
    }


def _node_chart(
    title: str, rows: list[Row], data: list[Json], y_axis: Json, note: str = "", **more: object
) -> Chart:
    layout = charts.layer_layout([row.node.id for row in rows], y_axis, barmode="stack", **more)
    return Chart(title, data, layout, f"{note} {charts.stretch_note(len(rows))}".strip())


def cost_by_layer(breakdown: Breakdown) -> Chart | None:
    rows = breakdown.layers
    if not any(row.cost for row in rows):
        return None

    def bars(unit: str) -> Json:
        return _node_bars(
            rows,
            unit.upper(),
            f"--{unit}",
            lambda row: row.cost if row.node.unit == unit else None,
            lambda row: f"{breakdown.cost_text(row.cost)} ({share_text(row.share)})",
            lambda row: row.cost,
        )

    data = [bars(unit) for unit in dict.fromkeys(row.node.unit for row in rows)]
    y_axis = {"title": {"text": "cycles" if breakdown.in_cycles else "ms"}}
    return _node_chart(f"{breakdown.cost_title} by layer", rows, data, y_axis)


def _byte_scale(largest: float) -> tuple[int, Json]:
    """The divisor for a chart of sizes, and its axis."""
    name, scale = ("MiB", 1 << 20) if largest >= 2 << 20 else ("KiB", 1 << 10)
    return scale, {"title": {"text": name}, "rangemode": "tozero"}


def memory(profile: Profile, breakdown: Breakdown) -> Chart | None:
    rows = [row for row in breakdown.rows if row.node.live_bytes is not None]
    sizes = [row.node.live_bytes or 0 for row in rows]
    if not any(sizes):
        return None
    limit, arena = profile.memory.ram_limit_bytes, profile.memory.arena_bytes
    top = max(*sizes, limit or 0, arena or 0)
    scale, y_axis = _byte_scale(top)
    note = ""
    if top > 16 * max(sizes):
        # On a linear scale, a limit of gigabytes would flatten the model to nothing.
        low = max(min(filter(None, sizes)), max(sizes) // 256, 1)
        ticks = [size for size in (16**power * 4 for power in range(12)) if low / 2 <= size <= top * 4]
        y_axis = {"type": "log", "range": [math.log10(low / 2 / scale), math.log10(top * 4 / scale)]}
        y_axis |= {"tickvals": [size / scale for size in ticks], "ticktext": [*map(format_bytes, ticks)]}
        note = "The scale is logarithmic."
    else:
        y_axis["range"] = [0, top / scale * 1.15]
    data = [
        _node_bars(
            rows,
            "live tensors",
            "--accent",
            lambda row: (row.node.live_bytes or 0) / scale,
            lambda row: f"{format_bytes(row.node.live_bytes)} alive",
        )
    ]
    if arena:
        line = {"color": "--muted", "width": 1.5, "dash": "dot"}
        ends = {"x": [-1, len(rows)], "y": [arena / scale] * 2, "hoverinfo": "skip"}
        data.append(
            {"type": "scatter", "mode": "lines", "name": f"arena {format_bytes(arena)}", "line": line, **ends}
        )
    shapes = [limit_line("y", limit / scale, f"RAM limit {format_bytes(limit)}")] if limit else []
    return _node_chart("Memory over the run", rows, data, y_axis, note, shapes=shapes)


def arena_map(profile: Profile) -> Chart | None:
    plan = profile.arena_map
    if plan is None or not plan.buffers:
        return None
    scale, y_axis = _byte_scale(plan.bytes)
    steps = max(each.last for each in plan.buffers) + 1

    def bars(name: str, colour: str, pattern: str, buffers: list[Buffer]) -> Json:
        # An outline would hide a buffer that is about a pixel high or wide.
        outlines = [
            int(each.bytes > plan.bytes / 80 and each.last - each.first + 1 > steps / 120) for each in buffers
        ]
        return {
            "type": "bar",
            "name": name,
            "x": [(each.first + each.last) / 2 for each in buffers],
            "width": [each.last - each.first + 1 for each in buffers],
            "base": [each.offset / scale for each in buffers],
            "y": [each.bytes / scale for each in buffers],
            "hovertext": [
                hover(
                    each.name,
                    f"{name}: {format_bytes(each.bytes)} at offset {each.offset:,}",
                    f"in use from operator {each.first} to {each.last}",
                )
                for each in buffers
            ],
            "marker": {
                "color": colour,
                "pattern": {"shape": pattern, "fillmode": "overlay", "size": 6},
                "line": {"color": "--surface", "width": outlines},
            },
        }

    data = [
        bars("tensor", "--accent", "", [each for each in plan.buffers if not each.scratch]),
        bars("kernel's scratch", "--stage-0", "/", [each for each in plan.buffers if each.scratch]),
    ]
    y_axis |= {"title": {"text": f"offset, {y_axis['title']['text']}"}, "fixedrange": False}
    layout = charts.layer_layout(range(steps), y_axis, barmode="overlay", height=340)
    layout["xaxis"]["title"] = {"text": "operator"}
    return Chart("Map of the arena", data, layout, _arena_note(profile, plan))


def _arena_note(profile: Profile, plan: ArenaMap) -> str:
    notes = [f"TFLite Micro's plan of {format_bytes(plan.bytes)}, worked out from the model."]
    rest = "records and kernels' state"
    if profile.type != "simulated":
        notes.append("The board's own kernels may ask for other scratch, which would move the tensors.")
    elif profile.memory.code_bytes is None:
        notes.append(
            "It gives the estimated size. On Linux, the runtime and the driver choose other offsets."
        )
    elif any(vertex.partition is not None for vertex in profile.graph):
        notes.append(
            "The estimate starts from it, but NXP's converter lays out an NPU partition in its own way."
        )
        rest = "records, kernels' state, and room to hold a partition's inputs and outputs throughout"
    if (rest_bytes := (profile.memory.arena_bytes or 0) - plan.bytes) > 0:
        notes.append(f"The arena's other {format_bytes(rest_bytes)} is not drawn: {rest}.")
    if any(vertex.op in ("WHILE", "IF", "CALL_ONCE") for vertex in profile.graph):
        notes.append("The buffers of a called subgraph span the operator that calls it, so they may overlap.")
    if plan.omitted:
        notes.append(f"The {plan.omitted:,} smallest buffers are left out.")
    return " ".join(notes)


def _finest(breakdown: Breakdown, known: Callable[[Node], bool]) -> list[Row]:
    """The rows that have a figure, less the delegates whose children have it too."""
    return [
        row for row in breakdown.rows if known(row.node) and not any(map(known, breakdown.children(row.node)))
    ]


def ddr(breakdown: Breakdown) -> Chart | None:
    rows = _finest(
        breakdown, lambda node: node.ddr_read_bytes is not None or node.ddr_write_bytes is not None
    )

    def traffic(row: Row) -> int:
        return (row.node.ddr_read_bytes or 0) + (row.node.ddr_write_bytes or 0)

    largest = max(map(traffic, rows), default=0)
    if not largest:
        return None
    scale, y_axis = _byte_scale(largest)

    def bars(way: str, colour: str) -> Json:
        key = f"ddr_{way}_bytes"
        return _node_bars(
            rows,
            way,
            colour,
            lambda row: None if (size := getattr(row.node, key)) is None else size / scale,
            lambda row: f"{way} {format_bytes(getattr(row.node, key))}",
            traffic,
        )

    return _node_chart("DDR traffic", rows, [bars("read", "--accent"), bars("write", "--gpu")], y_axis)


def _busy_share(node: Node) -> float | None:
    if not node.total_cycles or node.idle_cycles is None:
        return None
    return 1 - node.idle_cycles / node.total_cycles


def utilisation(breakdown: Breakdown) -> Chart | None:
    counted = any(_busy_share(row.node) is not None for row in breakdown.rows)
    share: Callable[[Node], float | None] = _busy_share if counted else lambda node: node.utilisation
    name = "cycles not idle" if counted else "MAC array in use"
    if not (rows := _finest(breakdown, lambda node: share(node) is not None)):
        return None
    bars = _node_bars(
        rows, name, "--npu", lambda row: share(row.node), lambda row: share_text(share(row.node))
    )
    return _node_chart("Utilisation", rows, [bars], {"range": [0, 1.02], "tickformat": ".0%"})


def samples(profile: Profile) -> Chart | None:
    times = profile.latency.samples_ms
    if len(times) < 2:
        return None
    # Of a long run, each stretch is drawn at its slowest, so that no spike goes missing.
    step = math.ceil(len(times) / _MOST_SAMPLES)
    points = [max(times[start : start + step]) for start in range(0, len(times), step)]
    line = {"type": "scatter", "mode": "lines", "x0": 1, "dx": step, "y": points, "hoverinfo": "x+y"}
    layout = {
        "xaxis": {"title": {"text": "inference"}},
        "yaxis": {"title": {"text": "ms"}, "rangemode": "tozero"},
    }
    note = f"Each point is the slowest of {step} inferences." if step > 1 else ""
    return Chart(
        "Time of each inference", [line | {"line": {"color": "--accent", "width": 1.5}}], layout, note
    )

"""Advice about the sizes of layers: channel counts, memory traffic, weights in flash and the arena's peak."""

from collections.abc import Iterator, Sequence

from npuscope.analysis.advice import structure
from npuscope.analysis.advice.lab import RETRAINING_SHARE, Lab, Suggestion
from npuscope.analysis.advice.structure import kinds_text, listed
from npuscope.graph.edits.rewrite import Edit
from npuscope.graph.edits.widths import factorised, halving_rank, has_filters, with_filters
from npuscope.graph.model import Operator, format_shape
from npuscope.graph.work import weight_bytes
from npuscope.units import format_bytes, format_ms

_LISTED = 3
_MOST_LAYERS = 4
_MOST_CHANNEL_COUNTS = 6
_WIDTHS = (0.75, 0.5, 0.35, 0.25)
_LEAST_LANES = 4


def _filters(layer: Operator) -> int:
    return layer.outputs[0].shape[-1]


def _hidden_layers(lab: Lab) -> list[Operator]:
    heads = structure.heads(lab.graph.main)
    return [layer for layer in lab.graph.main.operators if has_filters(layer) and layer not in heads]


def _lanes(lab: Lab) -> int:
    return max(lab.accelerator.input_lanes, lab.accelerator.output_lanes) if lab.accelerator else 1


def _narrowed(lab: Lab, layers: Sequence[Operator], width: float) -> dict[Operator, int]:
    """New filter counts that still fill the lanes, for the layers that can get narrower."""
    step = max(_lanes(lab), _LEAST_LANES)
    counts = {layer: max(step, round(_filters(layer) * width / step) * step) for layer in layers}
    return {layer: count for layer, count in counts.items() if count < _filters(layer)}


def _changes_text(filters: dict[Operator, int]) -> str:
    changes = [
        f"{old} to {new}" for old, new in dict.fromkeys((_filters(at), new) for at, new in filters.items())
    ]
    return listed(changes[:_LISTED] + ["so on"] * (len(changes) > _LISTED))


def _layers_text(lab: Lab, layers: Sequence[Operator]) -> str:
    ids = [str(lab.node(layer).id) for layer in layers]
    if len(ids) > _MOST_LAYERS:
        return f"{len(ids)} layers"
    return f"node{'s' * (len(ids) > 1)} {listed(ids)}"


def channel_counts(lab: Lab) -> Iterator[Suggestion]:
    """A count just above a multiple of the lanes costs a whole further pass for a few channels."""
    lanes = _lanes(lab)
    wasteful: dict[int, list[Operator]] = {}
    for layer in _hidden_layers(lab) if lanes > 1 else ():
        spare = _filters(layer) % lanes
        if lab.node(layer).unit != "cpu" and 0 < spare <= min(lanes / 2, _filters(layer) / 4):
            wasteful.setdefault(_filters(layer), []).append(layer)
    filters: dict[Operator, int] = {}
    edit: Edit | None = None
    for count in sorted(wasteful, key=lambda count: -lab.spent_ms(wasteful[count]))[:_MOST_CHANNEL_COUNTS]:
        wider = filters | dict.fromkeys(wasteful[count], count - count % lanes)
        if lab.trials_left > 0 and (possible := with_filters(lab.graph, wider)):
            filters, edit = wider, possible
    if lab.accelerator and (trial := lab.attempt(edit)):
        count = _filters(next(iter(filters)))
        message = (
            f"The {lab.accelerator.name} works on {lanes} channels at a time, so {count} cost as much as "
            f"{count - count % lanes + lanes}. Cut the filters of {_layers_text(lab, list(filters))} from "
            f"{_changes_text(filters)}."
        )
        yield Suggestion("channel_alignment", message, list(filters), trial, needs_retraining=True)


def memory_bound(lab: Lab) -> Iterator[Suggestion]:
    main = lab.graph.main
    bound = [operator for operator in main.operators if lab.node(operator).bound == "memory"]
    bound.sort(key=lambda operator: -lab.spent_ms([operator]))

    def reads_mostly_weights(layer: Operator) -> bool:
        moved = sum(tensor.size_bytes for tensor in (*layer.data_inputs, *layer.outputs))
        return lab.target.kind == "mcu" or weight_bytes(layer) > moved

    def is_notable(layers: list[Operator]) -> bool:
        return lab.trials_left > 0 and lab.spent_ms(layers) >= 2 * RETRAINING_SHARE * lab.total_ms

    heavy = [layer for layer in bound if reads_mostly_weights(layer) and halving_rank(layer)][:_MOST_LAYERS]
    if is_notable(heavy) and (trial := lab.attempt(factorised(lab.graph, heavy))):
        source = {"flash": "flash", "ram": "RAM"}.get(str(lab.profile.settings.get("weights")), "DRAM")
        message = (
            f"{kinds_text(heavy)} spend{'s' * (len(heavy) == 1)} {format_ms(lab.spent_ms(heavy))} waiting for "
            f"{format_bytes(sum(map(weight_bytes, heavy)))} of weights from {source}. Halve the weights by splitting "
            f"{_layers_text(lab, heavy)} in two, with a linear bottleneck of "
            f"{listed([str(halving_rank(layer)) for layer in heavy])} channels."
        )
        yield Suggestion("memory_bound", message, heavy, trial, needs_retraining=True)
    large = [layer for layer in bound if not reads_mostly_weights(layer) and layer.outputs][:_MOST_LAYERS]
    if is_notable(large):
        maps = [
            max((*each.data_inputs, *each.outputs), key=lambda tensor: tensor.size_bytes) for each in large
        ]
        filters = _halved(lab, structure.width_setters(main, maps))
        if filters and (trial := lab.attempt(with_filters(lab.graph, filters))):
            message = (
                f"{kinds_text(large)} spend{'s' * (len(large) == 1)} {format_ms(lab.spent_ms(large))} moving feature "
                f"maps such as {format_shape(maps[0].shape)} through DRAM. Cut the filters of "
                f"{_layers_text(lab, list(filters))} from {_changes_text(filters)}."
            )
            yield Suggestion("memory_bound", message, large, trial, needs_retraining=True)


def _halved(lab: Lab, layers: Sequence[Operator]) -> dict[Operator, int]:
    hidden = set(_hidden_layers(lab))
    return _narrowed(lab, [layer for layer in layers if layer in hidden], 0.5)


def weights_in_flash(lab: Lab) -> Iterator[Suggestion]:
    """Finds the widest network whose weights fit in RAM where they could be read from it, or else in flash."""
    memory, npu = lab.profile.memory, lab.target.npu
    flash_bytes, ram_bytes = memory.flash_limit_bytes, memory.ram_limit_bytes or 0
    overflows = flash_bytes is not None and lab.graph.size_bytes > flash_bytes
    could_use_ram = npu is not None and "ram_cycles_per_byte" in npu.coefficients
    if overflows:
        problem = (
            f"The model takes {format_bytes(lab.graph.size_bytes)} of {format_bytes(flash_bytes)} of flash"
        )
    elif could_use_ram and lab.profile.settings.get("weights") == "flash":
        problem = (
            f"The weights ({format_bytes(memory.weights_bytes)}) do not fit beside the arena in "
            f"{format_bytes(ram_bytes)} of RAM, so the NPU reads them from flash"
        )
    else:
        return
    layers = _hidden_layers(lab)
    for width in _WIDTHS if layers else ():
        room_bytes = (flash_bytes or 0) if overflows else ram_bytes
        if lab.trials_left <= 0 or lab.graph.weights_bytes * width**2 > room_bytes * 1.2:
            continue  # weights shrink with the square of the width at best
        edit = with_filters(lab.graph, filters := _narrowed(lab, layers, width))
        if edit is None or edit.graph.weights_bytes > room_bytes or not (trial := lab.attempt(edit)):
            continue
        if (
            edit.graph.size_bytes <= room_bytes
            if overflows
            else trial.profile.settings.get("weights") == "ram"
        ):
            message = f"{problem}. At {width:g} times the width of every hidden layer, {'it fits' if overflows else 'they fit'}."
            yield Suggestion(
                "weights_in_flash", message, list(filters), trial, True, not overflows, saves_flash=True
            )
            return


def arena_peak(lab: Lab) -> Iterator[Suggestion]:
    main, memory = lab.graph.main, lab.profile.memory
    if not lab.arena_matters or not memory.peak_tensors or lab.trials_left <= 0:
        return
    peak = max(main.operators, key=lambda operator: lab.node(operator).live_bytes or 0)
    peak_bytes = lab.node(peak).live_bytes or 0
    tensors = [
        f"{format_shape(each.shape) if each.shape else 'scratch'} ({format_bytes(each.bytes)})"
        for each in memory.peak_tensors
    ]
    more = [f"{len(tensors) - _LISTED} more"] * (len(tensors) > _LISTED)
    message = f"The arena peaks at node {lab.node(peak).id} ({peak.op[:60]}), with {listed(tensors[:_LISTED] + more)} alive."
    # Other operators come close to the peak, and must shrink with it for the arena to.
    crowded = [each for each in main.operators if (lab.node(each).live_bytes or 0) >= 0.7 * peak_bytes]
    large = [
        t for each in crowded for t in (*each.data_inputs, *each.outputs) if t.size_bytes >= 0.3 * peak_bytes
    ]
    filters = _halved(lab, structure.width_setters(main, large))
    trial = lab.attempt(with_filters(lab.graph, filters)) if filters else None
    if trial and lab.gain_bytes(trial):
        message += f" Cut the filters of {_layers_text(lab, list(filters))} from {_changes_text(filters)}."
        if not memory.fits:
            message += (
                " The model then fits." if trial.profile.memory.fits else " That alone is not enough to fit."
            )
        yield Suggestion(
            "arena_peak", message, [peak, *filters], trial, needs_retraining=True, saves_time=False
        )
    elif any(warning.code == "ram_exceeded" for warning in lab.profile.warnings):
        yield Suggestion(
            "arena_peak", f"{message} Only a smaller input or layer shrinks it.", [peak], None, True
        )

"""Advice about the sizes of layers: channel counts, memory traffic, weights in flash and the arena's peak."""

from collections.abc import Iterable, Iterator, Sequence

from npuscope.analysis.advice import structure
from npuscope.analysis.advice.lab import RETRAINING_SHARE, Lab, Suggestion, Trial
from npuscope.analysis.advice.phrases import kinds_text, listed, nodes_text
from npuscope.analysis.judge import obstacles
from npuscope.graph.edits.rewrite import Edit
from npuscope.graph.edits.widths import factorised, halving_rank, has_filters, with_filters
from npuscope.graph.model import Operator, Tensor, format_shape
from npuscope.graph.work import weight_bytes
from npuscope.profile import Profile
from npuscope.units import format_bytes, format_estimate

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


def _cut_text(lab: Lab, filters: dict[Operator, int]) -> str:
    layers = sorted(filters, key=lambda layer: layer.index)
    changes = list(dict.fromkeys(f"{_filters(layer)} to {filters[layer]}" for layer in layers))
    sizes = listed([*changes[:_LISTED], "so on"] if len(changes) > _LISTED else changes)
    return f"Cut the filters of {nodes_text(lab, layers)} from {sizes}."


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
            f"{count - count % lanes + lanes}. {_cut_text(lab, filters)}"
        )
        yield Suggestion("channel_alignment", message, list(filters), trial, needs_retraining=True)


def memory_bound(lab: Lab) -> Iterator[Suggestion]:
    bound = lab.slowest_first(each for each in lab.graph.main.operators if lab.node(each).bound == "memory")
    heavy = [layer for layer in bound if _reads_mostly_weights(lab, layer) and halving_rank(layer)]
    large = [layer for layer in bound if not _reads_mostly_weights(lab, layer) and layer.outputs]
    for layers, remedy in ((heavy, _fewer_weights), (large, _smaller_maps)):
        layers = sorted(layers[:_MOST_LAYERS], key=lambda layer: layer.index)
        if lab.trials_left > 0 and lab.spent_ms(layers) >= 2 * RETRAINING_SHARE * lab.total_ms > 0:
            edit, text = remedy(lab, layers)
            if trial := lab.attempt(edit):
                spent = f"spend{'s' * (len(layers) == 1)} {format_estimate(lab.spent_ms(layers))}"
                message = f"{kinds_text(layers)} {spent} {text}"
                yield Suggestion("memory_bound", message, layers, trial, needs_retraining=True)


def _reads_mostly_weights(lab: Lab, layer: Operator) -> bool:
    moved = sum(tensor.size_bytes for tensor in (*layer.data_inputs, *layer.outputs))
    return lab.target.kind == "mcu" or weight_bytes(layer) > moved


def _fewer_weights(lab: Lab, layers: Sequence[Operator]) -> tuple[Edit | None, str]:
    source = "flash" if lab.weights_in_flash(lab.graph) else "RAM" if lab.target.kind == "mcu" else "DRAM"
    return factorised(lab.graph, layers), (
        f"waiting for {format_bytes(sum(map(weight_bytes, layers)))} of weights from {source}. "
        f"Halve the weights by splitting {nodes_text(lab, layers)} in two, with a linear bottleneck of "
        f"{listed([str(halving_rank(layer)) for layer in layers])} channels."
    )


def _smaller_maps(lab: Lab, layers: Sequence[Operator]) -> tuple[Edit | None, str]:
    maps = [max(each.data_inputs + each.outputs, key=lambda tensor: tensor.size_bytes) for each in layers]
    filters = _halved(lab, maps)
    return with_filters(lab.graph, filters) if filters else None, (
        f"moving feature maps such as {format_shape(maps[0].shape)} through DRAM. {_cut_text(lab, filters)}"
    )


def _halved(lab: Lab, tensors: Iterable[Tensor]) -> dict[Operator, int]:
    """The filter counts that halve these tensors, as far as hidden layers decide their size."""
    hidden = set(_hidden_layers(lab))
    setters = structure.width_setters(lab.graph.main, tensors)
    return _narrowed(lab, [layer for layer in setters if layer in hidden], 0.5)


def weights_in_flash(lab: Lab) -> Iterator[Suggestion]:
    """Finds the widest network that fits in flash or, if the NPU could read weights from RAM, in RAM."""
    memory, npu = lab.profile.memory, lab.target.npu
    flash_bytes, ram_bytes = memory.flash_limit_bytes, memory.ram_limit_bytes or 0
    could_use_ram = npu is not None and "ram_cycles_per_byte" in npu.coefficients
    if flash_bytes is not None and _in_flash_bytes(lab.profile) > flash_bytes:
        for text, layers, trial in _narrower_networks(lab, flash_bytes):
            if (size_bytes := _in_flash_bytes(trial.profile)) <= flash_bytes:
                message = (
                    f"The model and its code take {format_bytes(_in_flash_bytes(lab.profile))}, and the flash "
                    f"holds {format_bytes(flash_bytes)}. {text} they take {format_bytes(size_bytes)}."
                )
                yield Suggestion(
                    "weights_in_flash", message, layers, trial, needs_retraining=True, saves=["flash"]
                )
                return
    elif could_use_ram and lab.weights_in_flash(lab.graph):
        for text, layers, trial in _narrower_networks(lab, ram_bytes):
            if not lab.weights_in_flash(trial.edit.graph):
                message = (
                    f"The weights ({format_bytes(memory.weights_bytes)}) do not fit beside the arena in "
                    f"{format_bytes(ram_bytes)} of RAM, so the NPU reads them from flash. {text} they fit."
                )
                yield Suggestion("weights_in_flash", message, layers, trial, needs_retraining=True)
                return


def _in_flash_bytes(profile: Profile) -> int:
    return profile.memory.flash_bytes or profile.model.size_bytes or 0


def _narrower_networks(lab: Lab, room_bytes: int) -> Iterator[tuple[str, list[Operator], Trial]]:
    """Widest first, of those whose weights take no more than `room_bytes`."""
    layers = _hidden_layers(lab)
    for width in _WIDTHS if layers else ():
        # Weights shrink with the square of the width at best.
        if lab.trials_left > 0 and lab.graph.weights_bytes * width**2 <= 1.2 * room_bytes:
            edit = with_filters(lab.graph, filters := _narrowed(lab, layers, width))
            if edit and edit.graph.weights_bytes <= room_bytes and (trial := lab.attempt(edit)):
                yield f"With every hidden layer {width:g} times as wide,", list(filters), trial


def _large_tensors(lab: Lab, operators: Iterable[Operator]) -> list[Tensor]:
    tensors = (tensor for each in operators for tensor in each.data_inputs + each.outputs)
    return [tensor for tensor in tensors if tensor.size_bytes >= 0.3 * lab.peak_bytes]


def arena_peak(lab: Lab) -> Iterator[Suggestion]:
    main, memory = lab.graph.main, lab.profile.memory
    if not lab.arena_matters or not memory.peak_tensors:
        return
    peak = max(main.operators, key=lambda operator: lab.node(operator).live_bytes or 0)
    tensors = [
        f"{format_shape(each.shape) if each.shape else 'scratch'} ({format_bytes(each.bytes)})"
        for each in memory.peak_tensors
    ]
    if len(tensors) > _LISTED:
        tensors[_LISTED:] = [f"{len(tensors) - _LISTED} more"]
    message = f"The arena peaks at node {lab.node(peak).id} ({peak.op[:60]}), which needs {listed(tensors)}."
    # Other operators come close to the peak, and must shrink with it for the arena to.
    crowded = [each for each in main.operators if (lab.node(each).live_bytes or 0) >= 0.7 * lab.peak_bytes]
    filters = _halved(lab, _large_tensors(lab, crowded))
    trial = lab.attempt(with_filters(lab.graph, filters)) if filters else None
    if trial and lab.gain_bytes(trial) and (trial.profile.nodes[peak.index].live_bytes or 0) < lab.peak_bytes:
        message += f" {_cut_text(lab, filters)}"
        if not memory.fits:
            fits = trial.profile.memory.fits
            message += " The model then fits." if fits else " That alone is not enough to fit."
        yield Suggestion(
            "arena_peak", message, [peak, *filters], trial, needs_retraining=True, saves=["arena"]
        )
    elif "ram" in obstacles(lab.profile.warnings):
        yield Suggestion("arena_peak", message, [peak], None)

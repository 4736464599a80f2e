"""What the model runner cannot take. It checks none of it, so each limit is checked before the upload.

The limits are those of nxp-mcuxpresso/mcuxsdk-examples, from release 24.12 to commit 12ee46d.
"""

import functools

from npuscope.errors import InputError, ToolError
from npuscope.graph.arena import plan_arena
from npuscope.graph.control import callees, loop_trips
from npuscope.graph.model import Graph, Operator
from npuscope.graph.reader import read_graph
from npuscope.measure.mcu.link import BLOCK_BYTES, FORM_BYTES, FORM_END_BYTES, flash_refusal
from npuscope.options import worded
from npuscope.targets.schema import ModelRunner, Target
from npuscope.units import format_bytes

_MOST_LAYERS, _MOST_RESULTS, _MOST_ENDS = 256, 256, 16
_INPUT_TYPES = ("int8", "uint8", "int16", "float32")
_REBUILD = "Rebuild it with a larger __heap_size__"


def padded_for_http(model: Graph) -> Graph:
    """The firmware misses the end of a form that lies across two of its blocks. Zeros after a model change nothing."""
    rest = -len(model.data) % BLOCK_BYTES
    return read_graph(model.data + bytes(rest), model.name) if 0 < rest <= FORM_END_BYTES else model


def check_model(model: Graph, target: Target | None, *, over_http: bool, allow_flash_write: bool) -> None:
    _check_tables(model)
    if any(each.op == "VAR_HANDLE" for subgraph in model.subgraphs for each in subgraph.operators):
        raise InputError(
            "The model keeps its state in resource variables (VAR_HANDLE), which the model runner does not set up. "
            f"Use {simulation()}, or import a log of your own firmware."
        )
    build, size_bytes = target.model_runner if target else ModelRunner(), len(model.data)
    sent_bytes = size_bytes + FORM_BYTES if over_http else size_bytes
    in_ram = sent_bytes <= build.buffer_bytes
    if target and not in_ram:
        _check_room(size_bytes, target)
    need_bytes = _least_arena_bytes(model) + (size_bytes if in_ram else 0)
    if build.heap_bytes and need_bytes > build.heap_bytes:
        raise ToolError(
            f"The model runner's heap of {format_bytes(build.heap_bytes)} is too small: "
            f"{'the model and its arena need' if in_ram else 'the arena needs'} over {format_bytes(need_bytes)}.\n"
            f"{_REBUILD}, and state it as model_runner.heap_bytes in a chip file of your own."
        )
    if over_http:  # nothing there shows the chip or announces a write, so a wrong --target must cost no flash
        may_write_flash = sent_bytes > min(build.buffer_bytes, ModelRunner().buffer_bytes)
    else:  # the console shows whether the board has PSRAM
        may_write_flash = not in_ram and not build.psram_bytes
    if may_write_flash and not allow_flash_write:
        raise flash_refusal(size_bytes)


def check_input_types(model: Graph) -> None:
    for tensor in model.main.inputs:
        if tensor.dtype not in _INPUT_TYPES:
            raise InputError(f"The model runner cannot be sent {tensor.dtype} inputs. Leave out --input.")


def heap_advice(model: Graph, target: Target | None) -> str:
    heap_bytes = target.model_runner.heap_bytes if target else None
    heap = f" ({format_bytes(heap_bytes)})" if heap_bytes else ""
    return (
        f"Its heap{heap} must hold an arena of over {format_bytes(_least_arena_bytes(model))}, and any model that "
        f"stays in RAM. {_REBUILD}, and in SDK 24.12 KTENSOR_ARENA_SIZE_MEM."
    )


def _check_tables(model: Graph) -> None:
    main = model.main
    results = sum(len(operator.outputs) for operator in main.operators)
    for count, most, what in (
        (_layers_run(model), _MOST_LAYERS, "layers"),
        (results, _MOST_RESULTS, "output tensors of layers"),
        (len(main.inputs), _MOST_ENDS, "inputs"),
        (len(main.outputs), _MOST_ENDS, "outputs"),
    ):
        if count > most:
            raise InputError(
                f"The model runner holds {most} {what}, and this model's {count:,} would corrupt its memory. "
                f"Use {simulation()}."
            )


def _layers_run(model: Graph) -> int:
    """The firmware records each layer on each trip of a loop. A loop of unknown length counts as one trip."""

    @functools.cache
    def in_subgraph(index: int) -> int:
        return sum(1 + called_by(operator) for operator in model.subgraphs[index].operators)

    def called_by(operator: Operator) -> int:
        inner = [in_subgraph(index) for index in callees(operator)]
        if operator.op != "WHILE":
            return max(inner, default=0)
        trips = loop_trips(model, operator)
        return inner[0] + sum(inner) * (1 if trips is None else trips)

    return in_subgraph(0)


def _check_room(size_bytes: int, target: Target) -> None:
    build, flash_bytes = target.model_runner, target.memory.flash_bytes
    room_bytes = build.psram_bytes or (flash_bytes and max(flash_bytes - build.flash_offset_bytes, 0))
    if room_bytes is not None and size_bytes > room_bytes:
        memory = "PSRAM" if build.psram_bytes else "flash"
        raise InputError(
            f"A model of {format_bytes(size_bytes)} is too large for the model runner's RAM buffer, and for the "
            f"{format_bytes(room_bytes)} of {memory} that it has on the {target.name}. "
            f"Use {simulation()}, or import a log of your own firmware."
        )


def _least_arena_bytes(model: Graph) -> int:
    """The activations alone, since the kernels' own memory depends on the build."""
    return plan_arena(model, lambda _operator: []).head_bytes


def simulation() -> str:
    return worded("'npuscope estimate'", "a simulation")

"""The limits that NXP's model runner does not check for itself."""

import pytest

from npuscope.errors import InputError, ToolError
from npuscope.graph.builder import ModelBuilder
from npuscope.graph.reader import read_graph
from tests.support.firmware import Firmware, http_board, serial_board
from tests.support.measuring import quick_run, small_model

KIB = 1024


def of_size(size_bytes):
    return read_graph(small_model().data.ljust(size_bytes, b"\0"), "sized.tflite")


def chain(length, shape=(1, 4), dtype="float32"):
    builder = ModelBuilder(dtype=dtype)
    x = builder.input(shape)
    for _ in range(length):
        x = builder.op("ABS", [x])
    return builder.build(x)


def on_cpu(model, address, **options):
    return quick_run(model, device=address, backend="cpu", **options)


@pytest.mark.parametrize("target", [None, "mcxn947"])
@pytest.mark.parametrize(("connect", "largest"), [(serial_board, 102_400), (http_board, 102_245)])
def test_the_first_size_that_overwrites_flash_needs_the_flag(connect, largest, target):
    firmware = Firmware()
    with connect(firmware) as address:
        with pytest.raises(InputError, match="--allow-flash-write"):
            on_cpu(of_size(largest + 1), address, target=target)
        assert firmware.commands == []
        on_cpu(of_size(largest), address, target=target)
        assert firmware.flash == b""
        on_cpu(of_size(largest + 1), address, target=target, allow_flash_write=True)
    assert firmware.flash == of_size(largest + 1).data


@pytest.mark.parametrize("size_bytes", [102_401, 1001 * KIB])
@pytest.mark.parametrize("connect", [serial_board, http_board])
def test_an_mcx_n_that_is_taken_for_an_rt700_keeps_its_flash(connect, size_bytes):
    firmware = Firmware()
    with connect(firmware) as address, pytest.raises(InputError, match="--allow-flash-write"):
        on_cpu(of_size(size_bytes), address, target="imxrt700")
    assert firmware.flash == b""


def test_a_build_with_a_smaller_buffer_gets_no_byte_for_its_flash():
    firmware = Firmware(ram_buffer_bytes=1000)
    with serial_board(firmware) as address, pytest.raises(InputError, match="Nothing was written"):
        quick_run(small_model(), device=address)
    assert firmware.flash == b""


def test_psram_needs_no_flag():
    with serial_board(Firmware(ram_buffer_bytes=1000 * KIB, psram=True)) as address:
        assert on_cpu(of_size(1001 * KIB), address, target="imxrt700").latency.ms == 1


@pytest.mark.parametrize("size_bytes", [16_361, 16_383, 16_384])
def test_a_model_that_ends_just_before_a_block_does_arrives_over_http(size_bytes):
    model = of_size(size_bytes)
    with http_board(Firmware()) as address:
        profile = quick_run(model, device=address)
    assert (profile.model, [node.operators for node in profile.nodes]) == (model.info, [[0], [1], [2], [3]])


def many_results():
    builder = ModelBuilder(dtype="float32")
    parts = [builder.tensor((1,)) for _ in range(257)]
    builder.operator("UNPACK", [builder.input((257, 1))], parts, num=257, axis=0)
    return builder.build(parts[0])


def long_loop():
    """Its condition and its body each run one layer, 200 times."""
    condition, body, main = (ModelBuilder(dtype="int32") for _ in range(3))
    holds = condition.op("LESS", [condition.input((1,)), condition.constant([200], "int32")], dtype="bool")
    step = body.op("ADD", [body.input((1,)), body.constant([1], "int32")])
    loop = {
        "condSubgraphIndex": main.subgraph(condition, holds),
        "bodySubgraphIndex": main.subgraph(body, step),
    }
    return main.build(main.op("WHILE", [main.constant([0], "int32")], **loop))


def with_a_variable():
    builder = ModelBuilder(dtype="float32")
    handle = builder.tensor((), "resource")
    builder.operator("VAR_HANDLE", [], [handle])
    builder.operator("ASSIGN_VARIABLE", [handle, x := builder.input((1, 4))], [])
    return builder.build(builder.op("ABS", [x]))


@pytest.mark.parametrize(
    ("model", "target", "words"),
    [
        (lambda: chain(257), None, "256 layers"),
        (long_loop, None, "256 layers, and this model's 402"),
        (many_results, None, "256 output tensors"),
        (with_a_variable, None, "VAR_HANDLE"),
        (lambda: of_size(1024 * KIB + 1), "mcxn947", "the 1 MiB of flash"),
        (lambda: of_size(101 * KIB), "mcxn946", "the 0 B of flash"),
    ],
)
def test_what_the_firmware_cannot_hold_is_never_sent(model, target, words):
    firmware = Firmware()
    with http_board(firmware) as address, pytest.raises(InputError, match=words):
        on_cpu(model(), address, target=target, allow_flash_write=True)
    assert firmware.commands == []


def test_a_full_table_of_layers_runs():
    with http_board(Firmware()) as address:
        assert len(quick_run(chain(256), device=address).nodes) == 256


def test_the_model_and_its_arena_share_the_heap_that_the_chip_file_states(home):
    arena_of_200_kib, firmware = chain(1, (1, 25 * KIB)), Firmware()
    heavy = read_graph(arena_of_200_kib.data.ljust(90 * KIB, b"\0"), "heavy.tflite")
    (home / "targets").mkdir()
    (home / "targets/ours.toml").write_text('based_on = "mcxn94x"\n[model_runner]\nheap_bytes = 350_000\n')
    with http_board(firmware) as address:
        with pytest.raises(ToolError, match=r"heap of 256 KiB is too small: .* over 290 KiB") as failure:
            on_cpu(heavy, address, target="mcxn947")
        assert ("fit" in str(failure.value), firmware.commands) == (False, [])
        assert on_cpu(arena_of_200_kib, address, target="mcxn947").nodes
        assert on_cpu(heavy, address, target="ours").nodes


@pytest.mark.parametrize("connect", [serial_board, http_board])
def test_a_heap_that_proves_too_small_is_named_and_fit_is_not(connect):
    with connect(Firmware(fault="heap")) as address, pytest.raises(ToolError) as failure:
        on_cpu(small_model(), address, target="mcxn947")
    assert "heap is too small" in str(failure.value)
    assert ("256 KiB" in str(failure.value), "fit" in str(failure.value)) == (True, False)


@pytest.fixture
def wide_input(tmp_path):
    """It holds a command, which firmware that reads too little of it would obey."""
    (tmp_path / "input.bin").write_bytes(b"\rreset\r\0" * 8)
    return tmp_path / "input.bin"


@pytest.mark.parametrize(("connect", "old"), [(serial_board, False), (http_board, True)])
def test_a_float_input_arrives_whole(connect, old, wide_input):
    firmware = Firmware(old=old)
    with connect(firmware) as address:
        quick_run(chain(1, (1, 16)), device=address, inputs=[wide_input])
    assert firmware.inputs == {"input": wide_input.read_bytes()}


@pytest.mark.parametrize(("dtype", "elements"), [("float32", 16), ("int16", 32)])
def test_old_firmware_gets_no_more_of_a_wide_input_than_it_reads(dtype, elements, wide_input):
    firmware = Firmware(old=True)
    with serial_board(firmware) as address, pytest.raises(ToolError, match="only 8-bit inputs"):
        quick_run(chain(1, (1, elements), dtype), device=address, inputs=[wide_input])
    assert firmware.commands[-1] == "tensor_loadb input"


def test_an_input_that_the_firmware_cannot_size_or_name_is_refused(wide_input):
    builder = ModelBuilder(dtype="float32")
    long_name = builder.build(builder.op("ABS", [builder.input((1, 16), name="x" * 50)]))
    with http_board(Firmware()) as address:
        for model, words in (
            (chain(1, (1, 16), "int32"), "int32 input"),
            (long_name, "cannot take the name"),
        ):
            with pytest.raises(InputError, match=words):
                quick_run(model, device=address, inputs=[wide_input])

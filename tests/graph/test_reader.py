import hashlib
import io
import struct
import zipfile

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as tflite

from npuscope.errors import InputError
from npuscope.graph import schema
from npuscope.graph.builder import ModelBuilder
from npuscope.graph.load import load_graph
from npuscope.graph.reader import read_graph
from npuscope.graph.summary import summarise
from npuscope.graph.values import value_of
from npuscope.graph.work import macs
from npuscope.graph.writer import write_graph
from tests.graph import litert, zoo


def content(graph):
    return summarise(graph).model_dump(exclude={"model"})


def test_a_layer_has_its_shapes_types_options_and_quantisation():
    data = zoo.model_bytes("conv")
    graph = read_graph(data, "conv.tflite")
    (conv,) = graph.main.operators
    source, weights, bias = conv.inputs
    assert (conv.op, conv.options["strideH"], conv.outputs[0].shape) == ("CONV_2D", 2, (1, 5, 6, 6))
    assert [(each.shape, each.dtype) for each in conv.inputs] == [
        (zoo.IMAGE, "int8"),
        ((6, 3, 3, 8), "int8"),
        ((6,), "int32"),
    ]
    assert source.quantisation.scales == pytest.approx([2 / 255]) and not source.is_constant
    assert len(weights.quantisation.scales) == 6 and weights.is_constant and bias.is_constant
    assert (graph.sha256, graph.size_bytes) == (hashlib.sha256(data).hexdigest(), len(data))
    assert graph.weights_bytes == 6 * 3 * 3 * 8 + 6 * 4


@pytest.mark.parametrize("name", zoo.LAYERS)
def test_shapes_are_those_of_litert_and_survive_writing(name):
    graph = zoo.graph_of(name)
    assert graph.warnings == ()
    assert [tensor.shape for tensor in graph.main.outputs] == litert.output_shapes(graph.data)
    assert write_graph(graph) == graph.data


def test_every_builtin_code_has_its_name():
    def with_code(code):
        def change(model):
            model.operatorCodes.append(tflite.OperatorCodeT(min(code, 127), None, 1, code))
            model.subgraphs[0].operators[0].opcodeIndex = 1

        return zoo.repacked(data, change)

    data = zoo.model_bytes(lambda b: b.op("ABS", [b.input((2, 2))]))
    for name, code in schema.OPERATOR_CODES.items():
        try:
            assert read_graph(with_code(code), "m").main.operators[0].op == name
        except InputError as error:  # it needs other operands than those of ABS
            assert f"({name})" in str(error)
    (future,) = read_graph(with_code(999), "m").main.operators
    assert (future.op, macs(future)) == ("BUILTIN_999", None)


def test_an_old_file_has_its_operator_code_in_one_byte():
    def change(model):
        model.operatorCodes[0].builtinCode = 0

    assert read_graph(zoo.repacked(zoo.model_bytes("conv"), change), "m").main.operators[0].op == "CONV_2D"


def test_a_custom_operator_does_not_pass_for_a_builtin():
    (operator,) = zoo.graph_of(lambda b: b.custom("CONV_2D", [b.input((4,))], options=b"abc")).main.operators
    assert (operator.op, operator.is_custom, operator.custom_options) == ("custom:CONV_2D", True, b"abc")


def test_buffers_may_be_stored_after_the_flatbuffer():
    plain, start = zoo.model_bytes("branches"), 1 << 14
    tail = bytearray()

    def move_out(model):
        for buffer in model.buffers[1:]:
            buffer.offset, buffer.size = start + len(tail), len(buffer.data)
            tail.extend(bytes(buffer.data).ljust(-(-len(buffer.data) // 16) * 16, b"\0"))
            buffer.data = None

    data = zoo.repacked(plain, move_out).ljust(start, b"\0") + tail
    assert np.array_equal(litert.run(data)[0], litert.run(plain)[0])
    assert write_graph(read_graph(data, "m")) == plain
    with pytest.raises(InputError, match="truncated"):
        read_graph(data[:-32], "m")


def test_labels_in_a_trailing_zip_change_only_the_size():
    plain, archive = zoo.model_bytes("conv"), io.BytesIO()
    with zipfile.ZipFile(archive, "w") as labels:
        labels.writestr("labels.txt", "cat\ndog\n")
    graph = read_graph(plain + archive.getvalue(), "m")
    assert content(graph) == content(read_graph(plain, "m"))
    assert graph.size_bytes == len(plain) + len(archive.getvalue())


def test_a_shared_buffer_counts_once():
    def share(model):
        first, second = (tensor for tensor in model.subgraphs[0].tensors if tensor.name.endswith(b"weights"))
        second.buffer = first.buffer

    data = zoo.model_bytes(lambda b: b.conv(b.conv(b.input(zoo.IMAGE), 8), 8))
    assert (
        read_graph(data, "m").weights_bytes - read_graph(zoo.repacked(data, share), "m").weights_bytes == 576
    )


def test_a_sparse_constant_counts_as_stored_and_has_no_plain_value():
    def thin_out(model):
        weights = model.subgraphs[0].tensors[1]
        model.buffers[weights.buffer].data = np.ones(100, np.uint8)
        weights.sparsity = tflite.SparsityParametersT([0, 1], None, [tflite.DimensionMetadataT(denseSize=10)])

    graph = read_graph(zoo.repacked(zoo.model_bytes("dense"), thin_out), "m")
    assert graph.weights_bytes == 100 + 10 * 4
    assert value_of(graph.main.operators[0].inputs[1]) is None
    assert summarise(graph).subgraphs[0].tensors[1].is_sparse


def test_stale_shapes_are_worked_out_again_with_a_warning():
    def enlarge(model):
        model.subgraphs[0].tensors[0].shape = [1, 20, 20, 8]

    data = zoo.repacked(zoo.model_bytes("conv"), enlarge)
    graph = read_graph(data, "m")
    assert [graph.main.outputs[0].shape] == litert.output_shapes(data) == [(1, 10, 10, 6)]
    assert [warning.code for warning in graph.warnings] == ["stale_shapes"]
    assert graph.sha256 == hashlib.sha256(data).hexdigest()


@pytest.mark.parametrize(
    ("description", "version", "target"),
    [
        ("Converted with neutron-converter 2.0.2+0X0cebb80a. Target: imx95", "2.0.2+0X0cebb80a", "imx95"),
        ("Converted for NXP i.MX RT700 MCU target", None, "imxrt700"),
        ("", None, None),
    ],
)
def test_a_neutron_file_names_what_its_description_holds(description, version, target):
    builder = ModelBuilder()
    builder.description = description
    made = builder.build(builder.custom("NeutronGraph", [builder.input((1, 8))])).compilation
    assert (made.compiler, made.version, made.target) == ("neutron", version, target)


def test_a_vela_file_names_its_accelerator_from_the_command_stream():
    builder = ModelBuilder()
    builder.metadata["vela_version"] = b"4.1.0"
    stream = builder.constant(list(struct.pack("<4sB3xI", b"COP1", 1, 1 << 28 | 8)), "uint8")
    made = builder.build(builder.custom("ethos-u", [stream, builder.input((1, 8))])).compilation
    assert (made.compiler, made.version, made.target) == ("vela", "4.1.0", "ethos-u65-256")


def test_a_model_loads_from_any_file_name(tmp_path):
    path = tmp_path / "my modèle (1).bin"
    path.write_bytes(zoo.model_bytes("conv"))
    assert load_graph(path).name == load_graph(str(path)).name == "my modèle (1).bin"


def test_operators_are_limited_to_50_000():
    def with_count(count):
        """The operator list is the last thing to be read, so its length alone is raised."""
        tables = tflite.Model.GetRootAs(data).Subgraphs(0)._tab
        at = tables.Vector(tables.Offset(10)) - 4
        return (data[:at] + struct.pack("<I", count) + data[at + 4 :]).ljust(at + 4 + 4 * count, b"\0")

    data = zoo.model_bytes("conv")
    with pytest.raises(InputError, match="has 50,001 operators, and the limit is 50,000"):
        read_graph(with_count(50_001), "m")
    with pytest.raises(InputError, match="damaged"):
        read_graph(with_count(50_000), "m")


def test_a_file_past_512_mib_is_refused_unread(tmp_path):
    path = tmp_path / "large.tflite"
    with path.open("wb") as file:
        file.write(zoo.model_bytes("conv"))
        file.truncate(512 * 2**20 + 1)
    with pytest.raises(InputError, match="larger than 512 MiB, the limit for a model"):
        load_graph(path)


def test_a_file_of_exactly_the_limit_is_read(tmp_path, monkeypatch):
    path = tmp_path / "model.tflite"
    size = path.write_bytes(zoo.model_bytes("conv"))
    for module in ("load", "reader"):
        monkeypatch.setattr(f"npuscope.graph.{module}.MAX_MODEL_BYTES", size)
    assert load_graph(path).size_bytes == size
    with pytest.raises(InputError, match="the limit for a model"):
        read_graph(path.read_bytes() + b"\0", "upload")

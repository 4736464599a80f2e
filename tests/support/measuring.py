"""Small models and short runs, for the tests that really measure."""

from dataclasses import replace

from npuscope.api.running import run
from npuscope.graph.builder import ModelBuilder
from npuscope.graph.reader import read_graph
from npuscope.graph.writer import write_graph


def small_model():
    """CONV_2D, DEPTHWISE_CONV_2D, FULLY_CONNECTED and SOFTMAX."""
    builder = ModelBuilder("small.tflite")
    x = builder.depthwise(builder.conv(builder.input((1, 16, 16, 3)), 8))
    return builder.build(builder.softmax(builder.dense(x, 10)))


def neutron_model(target="imx95", version="3.0.1", profile_bytes=0):
    """`small_model` as NXP's compiler would leave it: one NeutronGraph, then the SOFTMAX."""
    plain, builder = small_model().main, ModelBuilder("small_neutron.tflite")
    builder.description = (
        f"Converted with eIQ neutron-converter\nVersion: {version}+0Xd5d7918e\nTarget: {target}\n"
    )
    x = builder.custom(
        "NeutronGraph", [builder.input((1, 16, 16, 3))], shape=(1, 10), name=plain.operators[2].name
    )
    extra = builder.tensor((profile_bytes,), "uint8", name="NeutronProfile")
    graph = builder.build(builder.softmax(x, name=plain.operators[3].name))
    npu, softmax = graph.main.operators
    npu = replace(npu, outputs=(*npu.outputs, graph.main.tensors[extra.index]))
    main = replace(graph.main, operators=(npu, softmax))
    return read_graph(write_graph(replace(graph, subgraphs=(main,))), graph.name)


def quick_run(model, **options):
    return run(model, **{"runs": 3, "warmup": 0, "save": False} | options)


def warnings_of(profile):
    """Each message by its code, without those that depend on the machine's load, clock and cores."""
    return {
        each.code: each.message
        for each in profile.warnings
        if each.code not in ("noisy", "layer_sum", "throttled", "too_many_threads")
    }

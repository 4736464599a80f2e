"""Files shaped like the output of NXP's Neutron compiler."""

from dataclasses import replace

from npuscope.graph.model import Operator, Tensor
from npuscope.graph.partitions import boundary
from npuscope.graph.reader import read_graph
from npuscope.graph.writer import write_graph


def converted(graph, taken, *, target="mcxn94x", scratch_bytes=100, weights_bytes=100):
    """`graph` with its first `taken` operators in one NeutronGraph."""
    main = graph.main
    inputs, outputs = boundary(main.operators[:taken], main)
    gone = {tensor for each in main.operators[:taken] for tensor in each.constants}
    weights = Tensor(
        len(main.tensors), "NeutronWeights", (weights_bytes,), "uint8", data=bytes(weights_bytes)
    )
    scratch = Tensor(len(main.tensors) + 1, "NeutronScratch", (scratch_bytes,), "uint8")
    compiled = Operator(0, "NeutronGraph", (*inputs, weights), (*outputs, scratch), is_custom=True)
    tensors = (
        *(replace(each, data=None) if each in gone else each for each in main.tensors),
        weights,
        scratch,
    )
    main = replace(main, tensors=tensors, operators=(compiled, *main.operators[taken:]))
    description = (
        "Converted with eIQ neutron-compiler\nVersion: 3.1.1+0Xabc\n" + f"Target: {target}\n" * bool(target)
    )
    return read_graph(
        write_graph(replace(graph, subgraphs=(main,), description=description)), "small_npu.tflite"
    )

"""Recognises the output of an NPU compiler."""

import re
import struct
from collections.abc import Mapping, Sequence

from npuscope.graph.model import Compilation, Graph, Operator, Subgraph

COMPILED_OPS = {"NeutronGraph": "Neutron", "NeutronOp": "Neutron", "ethos-u": "Ethos-U"}
"""The custom operators that hold an NPU's compiled share of a model, with the name of that NPU."""

_FAMILIES = {"vela": "ethos-u", "neutron": "neutron"}
_NAMES = {"vela": "Vela", "neutron": "NXP's Neutron compiler"}
_NEUTRON_VERSION = re.compile(r"(?:neutron-(?:converter|compiler) |Version: )(\d[\w.+-]*\w)")
_NEUTRON_TARGET = re.compile(r"Target: (\w+)|for NXP (.{1,40}?) (?:MCU|MPU) target")
_VELA_VERSION = re.compile(r"Vela (\d[\w.]*)")
_ETHOS_PRODUCTS = ("u55", "u65", "u85")
_CONFIG_ACTION = 1


def find_compilation(
    subgraphs: Sequence[Subgraph], description: str, metadata: Mapping[str, bytes | memoryview]
) -> Compilation | None:
    for subgraph in subgraphs:
        for operator in subgraph.operators:
            if operator.op == "ethos-u":
                return Compilation("vela", _vela_version(description, metadata), _accelerator(operator))
            if COMPILED_OPS.get(operator.op) == "Neutron":
                return _neutron(description)
    return None


def compiled_for(made: Compilation, family: str, target: str) -> bool:
    """Whether a file suits an NPU of this family and this name in its compiler, as far as the file says."""
    return family == _FAMILIES[made.compiler] and made.target in (None, target)


def compiler_text(graph: Graph) -> str:
    """Such as "Vela 3.7.0 for ethos-u65-256"."""
    made = graph.compilation
    if made is None:
        return "an NPU's compiler"
    release = made.version and made.version.partition("+")[0]
    return " ".join(filter(None, (_NAMES[made.compiler], release, made.target and f"for {made.target}")))


def _neutron(description: str) -> Compilation:
    version, target = _NEUTRON_VERSION.search(description), _NEUTRON_TARGET.search(description)
    chip = re.sub(r"[\W_]", "", target[1] or target[2]).lower() if target else None
    return Compilation("neutron", version[1] if version else None, chip)


def _vela_version(description: str, metadata: Mapping[str, bytes | memoryview]) -> str | None:
    stated = bytes(metadata.get("vela_version", b"")[:40]).decode(errors="replace")
    match = _VELA_VERSION.search(f"Vela {stated} {description}")
    return match[1] if match else None


def _accelerator(operator: Operator) -> str | None:
    """The driver's payload opens with the NPU's CONFIG register, which the stream was built for."""
    stream = operator.input(0)
    if stream is None or stream.data is None or len(stream.data) < 12:
        return None
    magic, action, config = struct.unpack_from("<4sB3xI", stream.data)
    if magic != b"COP1" or action != _CONFIG_ACTION or config >> 28 >= len(_ETHOS_PRODUCTS):
        return None
    return f"ethos-{_ETHOS_PRODUCTS[config >> 28]}-{1 << (config & 0xF)}"

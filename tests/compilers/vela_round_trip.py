"""Compiles real models as `run` does, and reads Vela's output back. Two test files share the time that it takes."""

import pytest

from npuscope.compilers.vela import compile_for_board
from npuscope.errors import ToolError
from npuscope.graph.load import load_graph
from npuscope.graph.reader import read_graph
from npuscope.graph.summary import summarise
from npuscope.targets.catalog import get_target
from tests.support.needs import SHARED, shared_path

_LARGE_BYTES = 2 << 20
_VELA_FAILS = ("trained_lstm.tflite",)


def real_models(*, large):
    """With no shared folder there is still one name, so that the test skips or fails for want of it."""
    paths = sorted((SHARED / "models").glob("*.tflite"))
    plain = [path for path in paths if "_vela" not in path.name and "_neutron" not in path.name]
    return [path.name for path in plain if (path.stat().st_size > _LARGE_BYTES) == large] or ["absent"]


def check_round_trip(name):
    plain, chip = load_graph(shared_path("models", name)), get_target("imx93")
    if name in _VELA_FAILS:
        with pytest.raises(ToolError, match="Vela exited"):
            compile_for_board(plain, chip)
        return
    compiled = summarise(read_graph(compile_for_board(plain, chip), name))
    assert [each.size_bytes for each in compiled.outputs] == [each.size_bytes for each in plain.main.outputs]
    on_npu = any(total.op == "ethos-u" for total in compiled.operator_totals)
    assert (compiled.compilation and compiled.compilation.target) == ("ethos-u65-256" if on_npu else None)

"""Whether a chip's runtime runs the operators that are left to its CPU."""

from collections.abc import Collection

from npuscope.estimators.refusal import Problem, Refusal
from npuscope.estimators.tflite_micro import support as micro
from npuscope.estimators.tflite_micro.kernels import KERNELS
from npuscope.estimators.xnnpack import support as linux
from npuscope.graph.compiled import COMPILED_OPS, compiler_text
from npuscope.graph.model import Graph, Operator
from npuscope.graph.operators import DETECTION
from npuscope.targets.schema import Target

# By the start of the custom operator's name.
_OTHER_ACCELERATORS = {
    "edgetpu": "Google's Edge TPU",
    "DISPATCH_OP": "another maker's NPU, by LiteRT's compiler plug-in",
    "XC_": "XMOS's xcore",
}
# The custom operators that LiteRT's own resolver registers.
_LITERT_CUSTOM = frozenset({DETECTION, "AudioSpectrogram", "Mfcc", "NumericVerify"})


def refusals(graph: Graph, target: Target, accelerated: Collection[Operator] = ()) -> list[Refusal]:
    """In file order. The `accelerated` operators are an NPU's or GPU's, and need no kernel."""
    return [
        Refusal(operator, index, problem)
        for index, subgraph in enumerate(graph.subgraphs)
        for operator in subgraph.operators
        if (
            problem := _load_problem(operator, target)
            if operator in accelerated
            else cpu_problem(operator, graph, target)
        )
    ]


def cpu_problem(operator: Operator, graph: Graph, target: Target) -> Problem | None:
    is_micro = target.cpu.family == "cmsis-nn"
    if operator.is_custom and operator.op not in (KERNELS if is_micro else _LITERT_CUSTOM):
        return _foreign(operator, graph)
    if is_micro:
        return micro.problem(operator, graph)
    return None if operator.is_custom else linux.problem(operator)


def _load_problem(operator: Operator, target: Target) -> Problem | None:
    """A compiler writes a new file, but the VX delegate works on the one that TFLite has opened."""
    is_vx = any(each and each.family == "vx" for each in (target.npu, target.gpu))
    return linux.load_problem(operator) if is_vx else None


def _foreign(operator: Operator, graph: Graph) -> Problem:
    if operator.op in COMPILED_OPS:
        cause = f"the file is compiled by {compiler_text(graph)}"
        return Problem("other_accelerator", cause, "Use the original .tflite file, from before the compile.")
    for start, accelerator in _OTHER_ACCELERATORS.items():
        if operator.op.startswith(start):
            return Problem(
                "other_accelerator",
                f"the file is compiled for {accelerator}, which no NXP chip has",
                "Use the original .tflite file, from before the compile.",
            )
    if operator.op.startswith("Flex"):
        return Problem(
            "unsupported_operator",
            "it is a TensorFlow (Flex) operator, which the chip's runtime does not include",
            "Convert with TFLITE_BUILTINS only, and rebuild from builtin operators what the converter then refuses.",
        )
    return Problem(
        "custom_operator",
        "it is a custom operator, and the chip's runtime has no kernel for it",
        "Register a kernel of your own in the application, or rebuild it from builtin operators.",
    )

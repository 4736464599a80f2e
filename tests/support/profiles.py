"""Profiles built by hand, for the tests of everything that reads one."""

import random

from npuscope.profile import (
    DepthTrial,
    Device,
    Finding,
    Latency,
    LiveTensor,
    Memory,
    ModelInfo,
    Node,
    Pipeline,
    Profile,
    Span,
    Stage,
)

# One name that is a formula in a spreadsheet, and markup in a page, in Markdown and in a terminal.
HOSTILE = '=cmd|"<script>window.hit=1</script><img src=x onerror=window.hit=1>[red]*a*[b](c)\x1b[31m\n&amp;'
_OPS = ("CONV_2D", "DEPTHWISE_CONV_2D", "CONV_2D", "ADD")


def node(index, op="CONV_2D", ms=1.0, unit="npu", **fields):
    defaults = {"id": index, "order": index, "name": f"layer_{index}", "operators": [index]}
    return Node(op=op, ms=ms, unit=unit, **(defaults | fields))


def estimate(nodes, *, sha256="a" * 64, spread=1.25, **fields):
    """An i.MX 93 estimate whose total is the sum of `nodes`."""
    ms = sum(each.ms for each in nodes)
    defaults = {
        "type": "simulated",
        "target": "imx93",
        "engine": "npu",
        "accelerator": "Ethos-U65",
        "model": ModelInfo(name="net.tflite", sha256=sha256, size_bytes=53_936),
        "latency": Latency(ms=ms, basis="vendor", low_ms=ms / spread, high_ms=ms * spread),
        "memory": Memory(arena_bytes=24_576),
    }
    return Profile(nodes=nodes, **(defaults | fields))


def measured(samples_ms, nodes=(), *, sha256="a" * 64, **fields):
    latency = Latency(ms=sum(samples_ms) / len(samples_ms), basis="measured", samples_ms=samples_ms)
    defaults = {
        "type": "on_device",
        "target": "imx93",
        "engine": "npu",
        "model": ModelInfo(name="net.tflite", sha256=sha256),
        "device": Device(name="evk", image="2026 Q1"),
        "latency": latency,
    }
    return Profile(nodes=list(nodes), **(defaults | fields))


def jittered(ms, share, count=200, seed=0):
    generator = random.Random(seed)
    return [ms * (1 + generator.gauss(0, share)) for _ in range(count)]


def network(count, seed=0):
    """An estimate with `count` nodes and every section filled in. Its last node is a CPU fallback."""
    generator = random.Random(seed)
    nodes = []
    for index in range(count):
        side, channels = max(7, 112 >> (5 * index // count)), 16 << (5 * index // count)
        cycles = round(generator.lognormvariate(11, 0.7))
        nodes.append(
            node(
                index,
                _OPS[index % 4],
                cycles / 1e6,
                name=f"model/block_{index // 4}/{_OPS[index % 4].lower()}_{index % 4}/Relu6;model/bn/Fused",
                cycles=cycles,
                macs=cycles * 150,
                live_bytes=side * side * channels * generator.choice((2, 3)),
                input_shapes=[[1, side, side, channels]],
                output_shapes=[[1, side, side, channels]],
                utilisation=generator.uniform(0.1, 0.9),
            )
        )
    reason = "ARG_MAX needs the last axis, and this one uses axis 1."
    nodes[-1] = node(count - 1, "ARG_MAX", 0.2, "cpu", fallback_reason=reason, live_bytes=2048)
    memory = Memory(
        arena_bytes=614_400,
        activation_bytes=602_112,
        ram_limit_bytes=1 << 20,
        flash_limit_bytes=2 << 20,
        peak_tensors=[LiveTensor(name=nodes[0].name, bytes=200_704, shape=[1, 112, 112, 16])],
        fits=True,
    )
    finding = Finding(
        code="fallback", message="Take ARG_MAX out of the model.", nodes=[count - 1], gain_ms=0.2
    )
    return estimate(nodes, memory=memory, findings=[finding], settings={"threads": 1})


def delegated():
    """A measured run: a delegate with two hardware operations inside it, then a CPU operator."""
    counters = {
        "ddr_read_bytes": 1 << 20,
        "ddr_write_bytes": 1 << 19,
        "idle_cycles": 250,
        "total_cycles": 1000,
    }
    inside = {"parent": 0, "input_count": 1, "output_count": 1, "processing": "NN", **counters}
    inside |= {"input_shapes": [[1, 224, 224, 3]], "output_shapes": [[1, 112, 112, 32]]}
    nodes = [
        node(0, "DELEGATE", 6.0, name="Vx Delegate", operators=[0, 1]),
        node(1, "CONV_2D", 4.0, name="stem", operators=[0], hardware_op="VXNNE_OP_CONVOLUTION", **inside),
        node(2, "ADD", 1.0, name="sum", operators=[1], hardware_op="VXNNE_OP_TENSOR_ADD", **inside),
        node(3, "SOFTMAX", 2.0, "cpu", name="scores", operators=[2]),
    ]
    profile = measured(jittered(8.0, 0.01), nodes, target="imx8mp", accelerator="VeriSilicon")
    profile.latency.p50_ms, profile.latency.p95_ms, profile.latency.p99_ms = 8.0, 8.1, 8.2
    return profile


def piped(frames=4):
    """`delegated` inside a pipeline with two inference slots."""
    profile = delegated()
    spans = []
    for frame in range(frames):
        spans.append(Span(stage="decode", slot=0, frame=frame, start_ms=5.0 * frame, ms=4.0))
        spans.append(Span(stage="inference", slot=frame % 2, frame=frame, start_ms=5.0 * frame + 4, ms=9.0))
    profile.pipeline = Pipeline(
        fps=200.0,
        depth=2,
        frames=frames,
        stages=[
            Stage(name="decode", mean_ms=4.0, p50_ms=4.0, p95_ms=4.1, p99_ms=4.2, wait_ms=0.1, workers=1),
            Stage(name="inference", mean_ms=9.0, p50_ms=9.0, p95_ms=9.1, p99_ms=9.2, wait_ms=0.5, workers=2),
        ],
        end_to_end=Stage(name="end_to_end", mean_ms=13.0, p50_ms=13.0, p95_ms=13.2, p99_ms=13.4),
        limit="inference",
        skipped=["broken.jpg"],
        sweep=[
            DepthTrial(depth=1, fps=110.0, p99_ms=13.0, within_budget=True),
            DepthTrial(depth=2, fps=200.0, p99_ms=13.4, within_budget=True),
        ],
        spans=spans,
    )
    profile.accuracy = {"top1": 0.75, "top5": None}
    return profile


def hostile():
    """A profile with `HOSTILE` wherever users' text can be."""
    profile = piped()
    profile.name = profile.model.name = profile.target = profile.accelerator = HOSTILE
    profile.device = Device(name=HOSTILE, details={HOSTILE: HOSTILE})
    profile.settings, profile.accuracy = {HOSTILE: HOSTILE}, {HOSTILE: 1.0}
    profile.memory.peak_tensors = [LiveTensor(name=HOSTILE, bytes=8)]
    profile.findings = [Finding(code="slow", message=HOSTILE, nodes=[1])]
    profile.pipeline.skipped = [HOSTILE]
    profile.pipeline.stages[0].name = profile.pipeline.spans[0].stage = HOSTILE
    profile.warn("noisy", HOSTILE)
    for each in profile.nodes:
        each.name = each.op = each.hardware_op = HOSTILE
    profile.nodes[-1].fallback_reason = HOSTILE
    return profile

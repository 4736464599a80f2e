"""Writes each tool's output in its own format, with figures that the test chooses."""

import json

from npuscope.graph.builder import ModelBuilder

LAYERS = (("CONV_2D", "features", 900), ("FULLY_CONNECTED", "logits", 80), ("SOFTMAX", "scores", 7))
COMPILED_LAYERS = (("NeutronGraph", "logits", 61), ("SOFTMAX", "scores", 7))


def small_model(size=8, classes=5):
    """The model of LAYERS."""
    model = ModelBuilder("small.tflite")
    features = model.conv(model.input([1, size, size, 3]), 4, 3, name="features")
    return model.build(model.softmax(model.dense(features, classes, name="logits"), name="scores"))


def compiled_model():
    """The small model as the Neutron compiler leaves it."""
    model = ModelBuilder("small_npu.tflite")
    image = model.input([1, 8, 8, 3])
    logits = model.custom("NeutronGraph", [image], shape=[1, 5], options=b"subgraph_007\0", name="logits")
    return model.build(model.softmax(logits, name="scores"))


def runner_reply(layers=LAYERS, layout="D", **more):
    """The model runner's profile. Each layer is its type, name and microseconds."""
    total = sum(us for _, _, us in layers)
    reply = {"timing": total * 1000 if layout in "AB" else total}
    if layout != "A":
        reply["ktensor_arena_size"] = 4321
    reply["inputs"] = [{"name": "input", "scale": 0.5, "shape": [1, 8, 8, 3]}]
    reply["layer_count"] = len(layers) + 1
    reply["layers"] = []
    for op, name, us in layers:
        layer = {"name": name, "type": op}
        if layout in "AB":
            layer |= {"avg_timing": us * 1000, "tensor": {"timing": us * 1000}}
        elif layout == "M":
            layer |= {"avg_timing": us * 1000.0, "timing": us * 1000.0}
        else:
            layer["timing"] = us
        if layout in "DE":
            shape = [] if reply["layers"] else [1, 8, 8, 3]
            layer |= {"process_unit": "NPU" if op == "NeutronGraph" else "CPU", "shape": shape}
        reply["layers"].append(layer)
    return reply | more


def runner_json(layers=LAYERS, layout="D", **more):
    return json.dumps(runner_reply(layers, layout, **more), separators=(",", ": "))


def runner_console(*replies):
    exchanges = "".join(
        f'=> run\r\n\r\nResults:{{"timing":1}}\r\n=> model\r\nResults:{r}\r\n' for r in replies
    )
    return f"*****\r\n  TFLite Modelrunner\r\n*****\r\n=> model_loadb 2048\r\n{exchanges}=> "


def tflm_log(layers=LAYERS, ticks_per_ms=None):
    """Without a rate it is the generic Cortex-M port, whose ms mean nothing."""
    return "".join(
        f"{op} took {ticks} ticks ({ticks // ticks_per_ms if ticks_per_ms else ticks * 1000} ms).\r\n"
        for op, _, ticks in layers
    )


def tflm_csv(layers=LAYERS):
    rows = "".join(f"{index},{op},{ticks}\r\n" for index, (op, _, ticks) in enumerate(layers))
    return f'"Event","Tag","Ticks"\r\n{rows}'


def tflm_tags(totals, stated=None):
    rows = "".join(f"{tag}, {ticks}\n" for tag, ticks in totals.items())
    heading = '"Unique Tag","Total ticks across all events with that tag."'
    return f'{heading}\n{rows}"total number of ticks", {stated or sum(totals.values())}\n'


def tflm_arena(head=3000, tail=500):
    figures = {"total": head + tail, "head": head, "tail": tail}
    return "".join(f"[RecordingMicroAllocator] Arena allocation {k} {v} bytes\n" for k, v in figures.items())


def example_console(*times, model="pets_npu"):
    runs = "".join(f"-----\n     Inference time: {time}\n     Detected: cat (90%)\n" for time in times)
    return (
        f"Model: {model}\nCore/NPU Frequency: 150 MHz\n"
        "TensorArena Size: Total 0x2000 (8192 B); Used 0x1000 (4096 B)\n"
        f"Model Size: 0x800 (2048 B)\n{runs}"
    )


def kit_console(active=9000, idle=250, line="INFO - NPU {name} cycles: {count}\n"):
    counters = {"ACTIVE": active, "IDLE": idle, "TOTAL": active + idle}
    return "INFO - Profile for Inference:\n" + "".join(
        line.format(name=n, count=c) for n, c in counters.items()
    )


def zephelin_events(layers=LAYERS, start_us=5_000_000.125):
    events = []
    for index, (op, _, us) in enumerate(layers):
        args = {"subgraph_idx": 0, "op_idx": index, "tag": op, "arena_used_bytes": 1000 + index}
        for phase, ts in (("B", start_us), ("E", start_us + us)):
            events.append({"name": f"MODEL::{op}_0_{index}", "ph": phase, "ts": ts, "tid": 1, "args": args})
        start_us += us + 3
    return events


ROWS = (
    ("CONV_2D", "[features]:0", 0.9),
    ("FULLY_CONNECTED", "[logits]:1", 0.08),
    ("SOFTMAX", "[scores]:2", 0.007),
)
VX_ROWS = (("Vx Delegate", "[logits]:3", 0.3), ("SOFTMAX", "[scores]:2", 0.007))
VX = (
    "External delegate path: [/usr/lib/libvx_delegate.so]",
    "Explicitly applied EXTERNAL delegate, and the model graph will be partially executed by the delegate "
    "w/ 1 delegate kernels.",
)
NEUTRON = ("NeutronDelegate delegate: 1 nodes delegated out of 2 nodes with 1 partitions.",)
ETHOS_U = (
    "EthosuDelegate: 1 nodes delegated out of 1 nodes with 1 partitions.",
    "Explicitly applied EXTERNAL delegate, and the model graph will be completely executed by the delegate.",
)


def op_table(rows, old=False):
    """Each row is its type, name and milliseconds, and may add how often it is called."""
    columns = ["[node type]", *["[start]"] * old, "[first]", "[avg ms]", "[%]", "[cdf%]", "[mem KB]"]
    lines = ["\t" + "\t".join(f"{column:>12}" for column in columns) + "\t[times called]\t[Name]"]
    for kind, name, ms, *calls in rows:
        cells = [kind, *["0.011"] * old, "9.999", f"{ms:.3f}", "1.000%", "2.000%", "0.000", *(calls or [1])]
        lines.append("\t" + "\t".join(f"{cell:>12}" for cell in cells) + f"\t{name}")
    rule = "=" * 30
    table, top = "\n".join(lines), "\n".join(lines[:2])
    return (
        f"{rule} Run Order {rule}\n{table}\n\n{rule} Top by Computation Time {rule}\n{top}\n\n"
        f"Number of nodes executed: {len(rows)}\nTimings (microseconds): count=3 first=5 curr=5 avg=5 std=0\n"
        "Memory (bytes): count=0\n"
    )


def benchmark_log(rows=ROWS, *, mean_us=1000, old=False, before=(), warmup="", during="", runs=2):
    """`old` is TFLite 2.4's form. `warmup` and `during` are what a driver prints in each loop."""
    info = "" if old else "INFO: "
    spread = "" if old else " p5=1 median=990 p95=1010"
    memory = "Peak memory footprint" if old else "Memory footprint delta from the start of the tool"
    opening = ["STARTING!", "Num threads: [2]", "Graph: [/data/small.tflite]", *before]
    log = "".join(f"{info}{line}\n" for line in [*opening, *["Enable op profiling: [1]"] * bool(rows)])
    log += (
        f"{info}Running benchmark for at least 1 iterations\n{warmup}{info}count=1 curr=70000\n\n"
        f"{info}Running benchmark for at least {runs} iterations\n{during}"
        f"{info}count={runs} first=980 curr=985 min=970 max=1030 avg={mean_us:g} std=0{spread}\n\n"
        f"{info}Inference timings in us: Init: 4000, First inference: 70000, Warmup (avg): 70000, "
        f"Inference (avg): {mean_us:g}\n{info}{memory} (MB): init=1.5 overall=2.5\n"
    )
    if rows:
        log += f"{info}Profiling Info for Benchmark Initialization:\n"
        log += op_table([("AllocateTensors", "AllocateTensors/0", 55)], old)
        log += f"\n{info}Operator-wise Profiling Info for Regular Benchmark Runs:\n{op_table(rows, old)}"
    return log


OPERATIONS = (("First Layer", "RESHUFFLE", "TP", 40), ("Second Layer", "CONVOLUTION", "NN", 250))


def driver_header(number, layer, operation, unit):
    return (
        f"layer_id: {9 - number % 9} layer name:{layer} operation[0]:VXNNE_OPERATOR_{operation} "
        f"target:VXNNE_OPERATION_TARGET_{unit}.\nuid: -1\nabs_op_id: {number}\n"
    )


def driver_counters(read=1.5, write=0.25, total=9000, idle=2000, prefix=""):
    counters = {
        "TOTAL_READ_BANDWIDTH  (MByte)": f"{read + 1:f}",
        "TOTAL_WRITE_BANDWIDTH (MByte)": f"{write + 1:f}",
        "DDR_READ_BANDWIDTH (MByte)": f"{read:f}",
        "DDR_WRITE_BANDWIDTH (MByte)": f"{write:f}",
        "GPUTOTALCYCLES": total,
        "GPUIDLECYCLES": idle,
        "GPUCYCLES": total - idle,
    }
    return "".join(f"{prefix}{name}: {value}\n" for name, value in counters.items())


def driver_run(operations=OPERATIONS, *, slower=1, counters=None):
    """One graph in one inference. Each operation is its layer, kind, unit and microseconds."""
    counters = driver_counters() if counters is None else counters
    return "".join(
        f"{driver_header(number, *named)}execution time: {us * slower:>17} us\n{counters}"
        for number, (*named, us) in enumerate(operations)
    )


def driver_table(count=2):
    """Operation n maps 8x8x(n+3)x1 to 8x8x(n+4)x1."""
    rows = []
    for n in range(count):
        edges = f" P[{n - 1:3}]" * (n > 0) + f" C[{n + 1:3},{n + 2:3}]" * (n < count - 1)
        sides = [f"   8    8 {depth:4} 1,      192, 0x0x1(0x0x1, 0x(nil))" for depth in (n + 3, n + 4)]
        rows.append(
            f"{n:3} ({n:4})       NN [({' -> '.join(sides)}) k(1 1 3, 64, 0) pool(1 1, 1 1)]{edges}\n"
        )
    return "=== Final Groups Info ===\n" + "".join(rows)


def ethos_u_record(cycles, counters=(100, 20, 0, 0)):
    return f"Ethos_u PMUs : [ {' '.join(map(str, counters))} ]\nEthos-u cycle counter: {cycles}\n"


TICKS = ((300, "WFETCH"), (175, "V2P"), (4000, "WFETCH, Conv2DPointwiseTT"), (525, "PUSH, PUSH"), (0, "PUSH"))


def tick_table(ticks=TICKS):
    total, start, rows = sum(cycles for cycles, _ in ticks), 0, ""
    for index, (cycles, jobs) in enumerate(ticks):
        rows += f"| {index:<4} | {start:<20} | {cycles:<17} | {jobs:<30} |\n"
        start += cycles
    return (
        f"Number of Jobs:      {sum(len(jobs.split(',')) for _, jobs in ticks)}\n"
        "Number Bytes of (High-Priority) Data Fetches:     10 / 30\n"
        "Number Bytes of (High-Priority) Weights Fetches:  5 / 12\n"
        "Number Bytes of (High-Priority) Data Pushes:      4 / 8\n"
        f"Cycles of the Whole Subgraph:      {total}\n"
        f"Predicted Latency of the Whole Subgraph:   {total / 1e6:g} ms\n"
        f"| Tick | Absolute Cycle Count | Delta Cycle Count | Job Name |\n{rows}{'-' * 60}\n"
    )


DROPPED = (
    'WARNING: src/Graph.cpp:12 De-extracted NeutronGraph "subgraph_009" resulting in lower conversion ratio\n'
)


def compiler_log(graphs=None, *, target="mcxn94x", converted=4, total=5, imported=3, middle=""):
    """`graphs` maps names to cycles. With none it is a release before 3.0, which prints no cycles."""
    graphs = {"subgraph_007": 5000} if graphs is None else graphs
    log = f"Converting model with the following options:\n  Input  = dir/small.tflite\n  Target = {target}\n"
    log += f"[====>   ] 50 %\r{middle}"

    def latency(cycles, scope=""):
        time = f"{cycles / 1e6:.3f} (ms) (@ 1000.000 MHz)" if target == "imx95" else "inf (ms) (@ 0.000 MHz)"
        return (
            f"    Cycle estimation   = {cycles:,} (cycles){scope}\n    Latency estimation = {time}{scope}\n"
        )

    for name, cycles in graphs.items():
        log += f'Statistics for NeutronGraph "{name}":\n    Scratch       = 1,024 (bytes)\n'
        log += f"    Total data    = 1,111 (bytes)\n{latency(cycles)}"
    log += 'Overall statistics for graph "main":\n' if graphs else "Conversion statistics:\n"
    log += (
        f"    Number of operators after import    = {imported}\n"
        f"    Number of operators after extract   = {total - converted + (len(graphs) or 1)}\n"
        f"      Number of Neutron graphs          = {len(graphs) or 1}\n"
        f"    Operator conversion ratio           = {converted} / {total} = {converted / total:g}\n"
    )
    if not graphs:
        return f"{log}Time for optimization = 0.5 (seconds)\n"
    log += "    Total data    = 2,222 (bytes)\n    Total weights = 3,333 (bytes)\n"
    return f"{log}{latency(sum(graphs.values()), ' (NPU only)')}Conversion time:\n"


def label_image_log(before=ETHOS_U[:1], time="4.25"):
    lines = ["Loaded model small.tflite", "resolved reporter", *before, "invoked", f"average time: {time} ms"]
    return "".join(f"INFO: {line}\n" for line in [*lines, "0.75: 3 cat"])


def one_of_each():
    return {
        "modelrunner": runner_json() + "\n",
        "modelrunner-console": runner_console(runner_json(COMPILED_LAYERS, "M")),
        "tflm-log": tflm_log(ticks_per_ms=10) + tflm_arena(),
        "tflm-csv": tflm_csv(),
        "tflm-tags": tflm_tags({"CONV_2D": 900, "SOFTMAX": 7}),
        "example": example_console("2500 us"),
        "kit": kit_console(),
        "zephelin": json.dumps(zephelin_events(), indent=1) + "\n",
        "benchmark": benchmark_log(),
        "benchmark-vx": benchmark_log(
            VX_ROWS, old=True, before=VX, warmup=driver_run(), during=driver_run() * 2
        ),
        "label-image": label_image_log(),
        "driver": driver_table() + driver_run(slower=9) + driver_run(),
        "ethos-u": ethos_u_record(5000) * 2,
        "neutron-log": compiler_log(middle=f"{DROPPED}===== subgraph_007 =====\n{tick_table()}"),
        "neutron-ticks": tick_table(),
    }


def codes(profile):
    return [warning.code for warning in profile.warnings]


def content(profile):
    """A profile without what differs between two imports of one file."""
    return profile.model_dump(exclude={"id", "created"})

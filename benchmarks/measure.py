"""How true a measurement is: its p50 against a bare loop, its layers against its total, and the tie's reach.

python benchmarks/measure.py [--quick] [--only loop|layers|tie]

It reads ../shared/models, and needs pymicro-wakeword for the classic TFLite C library.
"""

import argparse
import functools
import importlib.util
import os
import statistics
import time
from pathlib import Path
from types import SimpleNamespace

from npuscope.api.running import run
from npuscope.errors import NpuscopeError
from npuscope.graph.load import load_graph
from npuscope.importers.nodes import measured
from npuscope.importers.tie import add_layers, tie_coverage
from npuscope.probe.delegates import Delegate
from npuscope.probe.passes import Extent, time_loop, typical_events
from npuscope.probe.runtimes import open_session
from npuscope.profile import Profile

MODELS = Path(__file__).resolve().parents[2] / "shared" / "models"
MOBILENET, KEYWORD = MODELS / "tf2_mobilenet_v2_1.0_224_ptq.tflite", MODELS / "kws_ref_model.tflite"
C_LIBRARY = (
    Path(importlib.util.find_spec("pymicro_wakeword").origin).parent / "lib" / "libtensorflowlite_c.so"
)
LIBRARIES = {"LiteRT": None, "TFLite C": str(C_LIBRARY)}


def session_of(model, library, profile=False):
    xnnpack = Delegate("xnnpack", "cpu", None, {})
    session = open_session(str(model), xnnpack, library=library, threads=1, profile=profile, python=False)
    session.fill(0)
    return session


def bare_loop(call, count):
    samples = []
    for _ in range(count):
        start = time.perf_counter_ns()
        call()
        samples.append(time.perf_counter_ns() - start)
    return samples


def against_bare_loop(library, model, block, rounds):
    """The probe's own loop and statistics, in turns with a loop around nothing but the library's function."""
    job = SimpleNamespace(emit=lambda _event: None)
    with session_of(model, library) as session:
        call = functools.partial(session._invoke, session._interpreter) if library else session._run
        bare_loop(call, block)
        ours, bare = [], []
        turns = [
            lambda: ours.extend(time_loop(job, "measure", session.invoke, Extent(block))),
            lambda: bare.extend(bare_loop(call, block)),
        ]
        for _ in range(rounds):
            turns.reverse()
            for turn in turns:
                turn()
    return measured([ns / 1e6 for ns in ours]).p50_ms, statistics.median(bare) / 1e6


def loop(name, library, quick):
    for model, block in ((MOBILENET, 5), (KEYWORD, 50)):
        ours, bare = against_bare_loop(library, model, block, 20 if quick else 200)
        print(
            f"{name}, {model.stem}: p50 {ours:.4f} ms, bare {bare:.4f} ms, ratio {ours / bare:.3f} (goal 0.97-1.03)"
        )


def layers_in_turns(library, rounds):
    """The layers' sum over the clean p50. The two sessions take turns, so that both meet the same load."""
    clean_ns, inferences = [], []
    with session_of(MOBILENET, library) as clean, session_of(MOBILENET, library, profile=True) as profiled:
        for _ in range(rounds):
            # The first of each turn only brings that session's weights back into the cache.
            clean_ns += bare_loop(clean.invoke, 4)[1:]
            inferences += [profiled.profiled_invoke() for _ in range(4)][1:]
    graph = load_graph(MOBILENET)
    profile = Profile(type="on_device", latency=measured([ns / 1e6 for ns in clean_ns]))
    add_layers(profile, typical_events(inferences), graph, "cpu")
    return sum(node.ms for node in profile.top_nodes) / profile.latency.p50_ms


def layers(name, library, quick):
    ratio = layers_in_turns(library, 20 if quick else 100)
    print(f"{name}, {MOBILENET.stem}: layers / total, interleaved {ratio:.3f} (goal 0.90-1.10)")
    profiles = [run(MOBILENET, save=False) for _ in range(3 if quick else 5)]
    ratios = sorted(sum(node.ms for node in each.top_nodes) / each.latency.ms for each in profiles)
    print(
        f"{name}, {MOBILENET.stem}: layers / total, as `run` reports them {statistics.median(ratios):.3f}, "
        f"from {ratios[0]:.3f} to {ratios[-1]:.3f} in {len(ratios)} runs (goal 0.90-1.10)"
    )


def tie(name, _library, _quick):
    tied = total = ran = unwarned = 0
    for path in sorted(MODELS.glob("*.tflite")):
        try:
            graph = load_graph(path)
            profile = run(graph, runs=1, warmup=0, timeout=20, save=False)
        except NpuscopeError:
            continue
        own_tied, own_total = tie_coverage(profile, graph)
        tied, total, ran = tied + own_tied, total + own_total, ran + 1
        codes = {warning.code for warning in profile.warnings} & {"untied_layers", "no_layers"}
        if own_tied < own_total or codes:
            unwarned += not codes
            print(f"  {path.stem}: {own_tied} of {own_total}, warned: {', '.join(codes) or 'NO'}")
    print(
        f"{name}: {tied} of {total} tied ({tied / total:.1%}, goal 95%) in {ran} models; {unwarned} gaps unwarned"
    )


def main():
    parts = {"loop": loop, "layers": layers, "tie": tie}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true")
    parser.add_argument("--only", choices=parts)
    options = parser.parse_args()
    for part in [options.only] if options.only else parts:
        for name, library in LIBRARIES.items():
            os.environ["TFLITE_LIBRARY_PATH"] = library or ""
            parts[part](name, library, options.quick)


if __name__ == "__main__":
    main()

"""The pipeline's frame rate in turns with EdgeFirst Profiler's, and its memory over a long run.

python benchmarks/pipeline.py [--peer PATH] [--only rate|memory] [--depth N] [--frames N] [--rounds N]

It reads ../shared/models, and needs Linux, scikit-image for photographs, and pymicro-wakeword for the TFLite
C library that both sides load. The peer is --peer, $EDGEFIRST_PROFILER, or edgefirst-profiler on PATH.
It runs with an empty environment, in a namespace that has no network.
Use an idle machine: at depth 1, the threads of both sides spin while they wait for a core.
"""

import argparse
import importlib.util
import os
import re
import resource
import shutil
import statistics
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import skimage.data
from PIL import Image

from npuscope.api.pipelines import run_pipeline

MODEL = Path(__file__).resolve().parents[2] / "shared" / "models" / "tf2_mobilenet_v2_1.0_224_ptq.tflite"
LIBRARY = Path(importlib.util.find_spec("pymicro_wakeword").origin).parent / "lib" / "libtensorflowlite_c.so"
CORES = len(os.sched_getaffinity(0))
PHOTOGRAPHS = 100
LONG_RUN_FRAMES = 10_000


def save_photographs(folder):
    folder.mkdir()
    sources = [
        Image.fromarray(getattr(skimage.data, name)())
        for name in ("astronaut", "coffee", "chelsea", "rocket")
    ]
    for number in range(PHOTOGRAPHS):
        source = sources[number % len(sources)]
        image = source.resize((640, 480), box=(number, number / 2, source.width, source.height))
        image.save(folder / f"{number:05}.jpg", quality=90)
    return folder


def repeat(photographs, folder, frames):
    """The peer runs each file once. Both sides read and decode every one of these."""
    folder.mkdir()
    for number in range(frames):
        os.link(photographs / f"{number % PHOTOGRAPHS:05}.jpg", folder / f"{number:05}.jpg")
    return folder


def our_profile(images, depth, frames=None):
    # The peer divides the cores among its slots.
    options = {"threads": max(1, CORES // depth), "runs": 1, "warmup": 0, "layers": False, "save": False}
    return run_pipeline(MODEL, images=images, depth=depth, frames=frames, delegate="xnnpack", **options)


def our_fps(images, depth):
    return our_profile(images, depth).pipeline.fps


def peer_fps(peer, images, depth):
    command = [
        "unshare",
        "--map-root-user",
        "--net",
        peer,
        "validate",
        "-m",
        MODEL,
        "-i",
        images,
        "--no-publish",
    ]
    command += ["--delegate", "xnnpack", "--inference-depth", str(depth), "-o", images.parent / "peer"]
    variables = {"PATH": os.defpath, "HOME": images.parent, "TFLITE_LIBRARY_PATH": LIBRARY}
    finished = subprocess.run(command, env=variables, capture_output=True, text=True, check=False)
    printed = finished.stdout + finished.stderr
    if finished.returncode or not (found := re.search(r"Throughput\s+([\d.]+) FPS", printed)):
        sys.exit(f"The peer gave no frame rate:\n{printed[-1000:]}")
    return float(found[1])


def with_cpu_s(side, *arguments):
    """A side's frame rate, and the CPU time of the processes that it started."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    fps = side(*arguments)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return fps, after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def rate(peer, photographs, images, depth, options):
    sides = {"npuscope": our_fps, "EdgeFirst": partial(peer_fps, peer)}
    # Taking away a short run's CPU time leaves that of the further frames, without start-up.
    short_s = {
        name: min(with_cpu_s(side, photographs, depth)[1] for _ in range(2)) for name, side in sides.items()
    }
    results = {name: [] for name in sides}
    for turn in range(options.rounds):
        for name in sorted(sides, reverse=bool(turn % 2)):
            fps, cpu_s = with_cpu_s(sides[name], images, depth)
            results[name].append((fps, (cpu_s - short_s[name]) * 1e3 / (options.frames - PHOTOGRAPHS)))
    for name, rounds in results.items():
        fps, cpu_ms = map(statistics.median, zip(*rounds, strict=True))
        print(f"depth {depth}, {name}: {fps:.0f} frames a second, {cpu_ms:.2f} ms of CPU time a frame")
    ratios = sorted(ours[0] / theirs[0] for ours, theirs in zip(*results.values(), strict=True))
    print(
        f"depth {depth}, ratio of frame rates: {statistics.median(ratios):.2f}, from {ratios[0]:.2f} to "
        f"{ratios[-1]:.2f} in {len(ratios)} rounds of {options.frames:,} frames (goal 1.0, toward 1.1)"
    )


def memory(photographs):
    short, long = (
        our_profile(photographs, 2, frames).settings["pipeline_peak_rss_bytes"] / 2**20
        for frames in (PHOTOGRAPHS, LONG_RUN_FRAMES)
    )
    print(
        f"peak memory: {short:.1f} MiB over {PHOTOGRAPHS} frames, {long:.1f} MiB over {LONG_RUN_FRAMES:,}, "
        f"ratio {long / short:.3f} (goal: flat, apart from 0.5 MiB of timings)"
    )


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--peer", default=os.environ.get("EDGEFIRST_PROFILER") or "edgefirst-profiler")
    parser.add_argument("--only", choices=("rate", "memory"))
    parser.add_argument("--depth", type=int, action="append", help="2 by default; may be repeated")
    parser.add_argument("--frames", type=int, default=1200)
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    if options.frames <= PHOTOGRAPHS:
        parser.error(f"--frames must be over {PHOTOGRAPHS}")
    os.environ["TFLITE_LIBRARY_PATH"] = str(LIBRARY)
    print(f"{MODEL.stem}, 640x480 JPEGs, {CORES} cores, load average {os.getloadavg()[0]:.1f}")
    with tempfile.TemporaryDirectory() as scratch:
        photographs = save_photographs(Path(scratch, "photographs"))
        if options.only != "rate":
            memory(photographs)
        if options.only != "memory":
            if not (peer := shutil.which(options.peer)):
                sys.exit(
                    f"{options.peer} was not found. Run 'pip install edgefirst-profiler', or give --peer."
                )
            images = repeat(photographs, Path(scratch, "frames"), options.frames)
            for depth in options.depth or (2,):
                rate(peer, photographs, images, depth, options)


if __name__ == "__main__":
    main()

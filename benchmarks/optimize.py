"""Optimises MLPerf Tiny's float ResNet-8 for the MCX N, with crops of scikit-image's photographs as its samples.

It prints how often the result, and MLPerf's own int8 file, give the float model's class on 3,000 other crops,
and the command's time and peak memory for 200 and for 50,000 samples.

    python benchmarks/optimize.py FOLDER    # with pretrainedResnet.tflite and pretrainedResnet_quant.tflite
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil
import skimage.data
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from PIL import Image

SIDE = 32
PHOTOGRAPHS = (
    "astronaut",
    "chelsea",
    "coffee",
    "hubble_deep_field",
    "immunohistochemistry",
    "retina",
    "rocket",
)


def crops(count: int, seed: int) -> np.ndarray:
    generator = np.random.default_rng(seed)
    photographs = [Image.fromarray(getattr(skimage.data, name)()) for name in PHOTOGRAPHS]
    found = []
    for _ in range(count):
        photograph = photographs[generator.integers(len(photographs))]
        side = int(min(photograph.size) * generator.uniform(0.1, 1))
        left, top = (generator.integers(size - side + 1) for size in photograph.size)
        box = (left, top, left + side, top + side)
        found.append(np.asarray(photograph.resize((SIDE, SIDE), Image.Resampling.BILINEAR, box), np.float32))
    return np.stack(found)


def best_classes(model: Path, images: np.ndarray) -> np.ndarray:
    kernels = OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
    interpreter = Interpreter(str(model), experimental_op_resolver_type=kernels)
    interpreter.allocate_tensors()
    (source,), (scores,) = interpreter.get_input_details(), interpreter.get_output_details()
    scale, zero_point = source["quantization"]
    classes = []
    for image in np.rint(images / scale + zero_point) if scale else images:
        interpreter.set_tensor(source["index"], image[None].astype(source["dtype"]))
        interpreter.invoke()
        classes.append(interpreter.get_tensor(scores["index"]).argmax())
    return np.array(classes)


def optimize(model: Path, samples: np.ndarray, folder: Path) -> str:
    """Writes out.tflite. Gives the time, and the peak memory of the command with its children."""
    np.savez(folder / "samples.npz", samples)
    command = ["optimize", model, "-t", "mcxn94x", "-o", "out.tflite", "--data", "samples.npz"]
    start_s, peak_bytes = time.perf_counter(), 0
    process = psutil.Popen(
        [sys.executable, "-m", "npuscope", *command],
        cwd=folder,
        env={**os.environ, "NPUSCOPE_HOME": str(folder)},
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    )
    while process.poll() is None:
        try:
            family = [process, *process.children(recursive=True)]
            peak_bytes = max(peak_bytes, sum(each.memory_info().rss for each in family))
        except psutil.NoSuchProcess:
            continue
        time.sleep(0.05)
    assert process.returncode == 0
    return f"{time.perf_counter() - start_s:.1f} s, {peak_bytes / 1e6:.0f} MB"


def main() -> None:
    models, test = Path(sys.argv[1]).absolute(), crops(3000, seed=0)
    original = models / "pretrainedResnet.tflite"
    right = best_classes(original, test)

    def agreement(model: Path) -> str:
        return f"{(best_classes(model, test) == right).mean():.1%} agree"

    print("MLPerf's file:", agreement(models / "pretrainedResnet_quant.tflite"))
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for seed in (1, 2, 3):
            cost = optimize(original, crops(200, seed), folder)
            print(f"200 samples, seed {seed}: {agreement(folder / 'out.tflite')}, {cost}")
        cost = optimize(original, np.tile(crops(2000, seed=4), (25, 1, 1, 1)), folder)
        print(f"50,000 samples: {agreement(folder / 'out.tflite')}, {cost}")


if __name__ == "__main__":
    main()

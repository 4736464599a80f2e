"""Runs under QEMU: one warm inference of each model in a folder, between two calls that counter.c sees."""

import contextlib
import importlib
import multiprocessing
import os
import sys
from pathlib import Path

import numpy as np

package, folder = sys.argv[1:]
runtime = importlib.import_module(f"{package}.interpreter")


def count(path):
    interpreter = runtime.Interpreter(str(path), num_threads=1)
    interpreter.allocate_tensors()
    for entry in interpreter.get_input_details():
        # Positive values, which every kernel accepts.
        scale, zero = entry["quantization"]
        values = np.random.default_rng(0).uniform(zero + 2, zero + (100 if scale else 4), entry["shape"])
        interpreter.set_tensor(entry["index"], values.astype(entry["dtype"]))
    interpreter.invoke()
    os.getppid()
    interpreter.invoke()
    os.getppid()
    delegated = any(node["op_name"] == "DELEGATE" for node in interpreter._get_ops_details())
    print(int(delegated), path.stem, flush=True)


# A kernel may refuse a model by aborting, so a child that dies is followed by one that starts after its model.
paths = sorted(Path(folder).glob("*.tflite"))
position = multiprocessing.RawValue("i", 0)
while position.value < len(paths):
    if os.fork() == 0:
        for path in paths[position.value :]:
            position.value += 1
            with contextlib.suppress(RuntimeError, ValueError):
                count(path)
        os._exit(0)
    os.wait()

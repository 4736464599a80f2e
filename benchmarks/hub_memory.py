"""A real hub's peak memory while a 308 MiB model is uploaded, simulated and downloaded. Linux only.

The hub's own peak is the kernel's count. That with its children, which read the model, is sampled.

    python benchmarks/hub_memory.py
"""

import hashlib
import re
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import psutil

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from npuscope.graph.builder import ModelBuilder
from tests.support.hub import Hub
from tests.support.postgres import postgres_server

MODEL_MIB, MIB = 308, 1 << 20
GOAL_GROWTH_MIB = 100


def write_model(path: Path) -> str:
    builder = ModelBuilder()
    x = builder.input((1, 2048))
    for _ in range(MODEL_MIB // 4):  # each layer has 4 MiB of weights
        x = builder.dense(x, 2048)
    builder.save(path, x)
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def peaks_mib(hub: Hub, step: Callable[[], object]) -> tuple[float, float]:
    process, status = psutil.Process(hub.process.pid), Path(f"/proc/{hub.process.pid}/status")
    status.with_name("clear_refs").write_text("5")  # which resets the peak
    together = 0
    with ThreadPoolExecutor(1) as pool:
        done = pool.submit(step)
        while not done.done():
            with suppress(psutil.Error):
                together = max(together, sum(each.memory_info().rss for each in (process, *hub.children())))
            time.sleep(0.01)
        done.result()
    return int(re.findall(r"VmHWM:\s+(\d+)", status.read_text())[0]) / 1024, together / MIB


def reaches_goal(kind: str, hub: Hub, model: Path, sha256: str) -> bool:
    def model_id() -> str:
        return str(hub.get("/models")["models"][0]["id"])

    def upload() -> None:
        with model.open("rb") as file:
            hub.upload(file)

    def download() -> None:
        digest = hashlib.sha256()
        with hub.api.stream("GET", f"/models/{model_id()}/file") as response:
            for chunk in response.iter_bytes():
                digest.update(chunk)
        if digest.hexdigest() != sha256:
            sys.exit("The download differs from the upload.")

    steps = {
        "idle": lambda: time.sleep(0.5),
        "upload": upload,
        "simulation": lambda: hub.profile(hub.simulate(model_id=model_id(), target="imx95")),
        "download": download,
    }
    print(kind)
    own = {}
    for name, step in steps.items():
        started = time.perf_counter()
        own[name], together = peaks_mib(hub, step)
        took_s = time.perf_counter() - started
        print(
            f"  {name:11}{own[name]:6.0f} MiB, {together:5.0f} with its children, {took_s:5.1f} s", flush=True
        )
    return max(own.values()) - own["idle"] < GOAL_GROWTH_MIB


def main() -> None:
    reached = []
    with tempfile.TemporaryDirectory() as folder, postgres_server() as postgres:
        sha256 = write_model(model := Path(folder, "large.tflite"))
        for kind, url in {"SQLite": "", "PostgreSQL": postgres.new_database()}.items():
            with Hub(Path(folder, kind), database=url) as hub:
                reached.append(reaches_goal(kind, hub, model, sha256))
    sys.exit(0 if all(reached) else f"The hub grew by {GOAL_GROWTH_MIB} MiB or more.")


if __name__ == "__main__":
    main()

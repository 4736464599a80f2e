"""Loads a real hub with jobs, on SQLite and on PostgreSQL.

The goal: 200 jobs from 20 clients at once all finish, with no 5xx.

    python benchmarks/hub.py
"""

import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from npuscope.results.history import ACTIVE
from tests.support.hub import Hub
from tests.support.postgres import postgres_server

CLIENTS, JOBS_EACH = 20, 10
PATIENCE_S = 1200
TARGETS = ("mcxn94x", "imxrt700", "imxrt1170", "imx8mp", "imx95")


def client(url: str, number: int) -> Counter[str]:
    """Submits all of its jobs, then follows them. Counts how they ended, and the replies by class."""
    jobs = [{"type": "simulated", "target": TARGETS[job % len(TARGETS)]} for job in range(JOBS_EACH)]
    if number % 4 == 0:
        jobs[0] = {"type": "on_device", "device": "local", "runs": 5, "warmup": 1}
    counts: Counter[str] = Counter()
    deadline = time.monotonic() + PATIENCE_S
    with httpx.Client(base_url=f"{url}/api/v1", timeout=PATIENCE_S, trust_env=False) as api:
        api.event_hooks["response"] = [lambda reply: counts.update([f"{reply.status_code // 100}xx"])]
        replies = [api.post("/runs", json=job | {"model_id": "sample:kws"}) for job in jobs]
        for reply in replies:
            while reply.is_success and reply.json()["status"] in ACTIVE and time.monotonic() < deadline:
                reply = api.get(f"/runs/{reply.json()['id']}")
                time.sleep(1 if reply.is_success and reply.json()["status"] in ACTIVE else 0)
            counts[reply.json()["status"] if reply.is_success else "lost"] += 1
    return counts


def reaches_goals(kind: str, home: Path, database: str) -> bool:
    with Hub(home, database=database) as hub:
        print(kind)
        started = time.perf_counter()
        with ThreadPoolExecutor(CLIENTS) as pool:
            counts = sum(pool.map(client, [hub.url] * CLIENTS, range(CLIENTS)), Counter[str]())
        wall_s, added = time.perf_counter() - started, hub.get("/runs")["total"]
    wanted, replies = CLIENTS * JOBS_EACH, sum(counts[f"{digit}xx"] for digit in range(2, 6))
    print(f"  {counts['succeeded']} jobs of {CLIENTS} clients succeeded in {wall_s:.0f} s   (goal: {wanted})")
    print(f"  {added} runs were added   (goal: {wanted})")
    print(f"  {counts['5xx']} of {replies:,} replies were 5xx   (goal: 0)", flush=True)
    return counts["succeeded"] == added == wanted and not counts["5xx"]


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, postgres_server() as postgres:
        databases = {"SQLite": "", "PostgreSQL": postgres.new_database()}
        reached = [reaches_goals(kind, Path(folder, kind), url) for kind, url in databases.items()]
    sys.exit(0 if all(reached) else "A goal is missed.")


if __name__ == "__main__":
    main()

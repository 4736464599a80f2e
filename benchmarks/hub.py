"""Loads a real hub, on SQLite and on PostgreSQL.

The goals: with 10,000 runs stored, a history page in under 100 ms at p95; and 200 jobs from 20 clients at
once all finish, with no 5xx.

    python benchmarks/hub.py
"""

import os
import random
import statistics
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from pathlib import Path

import httpx

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from npuscope.api.estimating import estimate
from npuscope.profile import new_id
from npuscope.results.history import ACTIVE, RunSummary
from npuscope.store import rows, runs, schema
from npuscope.store.database import open_database
from tests.support.hub import Hub
from tests.support.postgres import postgres_server

STORED_RUNS, GOAL_MS = 10_000, 100
CLIENTS, JOBS_EACH = 20, 10
REQUESTS = 40
PATIENCE_S = 1200
TARGETS = ("mcxn94x", "imxrt700", "imxrt1170", "imx8mp", "imx95")
PAGES = {
    "newest": "/history",
    "any page": "/history?page={page}",
    "search": "/history?search=nightly+{page}",
    "filters": "/history?type=simulated&target=imx95&status=succeeded&page=50",
    "REST": "/api/v1/runs?offset={page}0",
}


def fill_history() -> None:
    """The rows and profiles that saving would write, in one transaction."""
    profiles = [estimate("sample:kws", target, save=False) for target in TARGETS]
    with open_database().write() as connection:
        for number in range(STORED_RUNS):
            profile = profiles[number % len(profiles)]
            created = profile.created - timedelta(minutes=number)
            profile = profile.model_copy(
                update={"id": new_id(), "name": f"nightly {number}", "created": created}
            )
            connection.execute(schema.runs.insert(), rows.columns(RunSummary.of(profile)))
            runs.Packed.of(profile, None).put(connection, profile.id)


def page_times_ms(hub: Hub) -> dict[str, list[float]]:
    generator = random.Random(0)
    times: dict[str, list[float]] = {name: [] for name in PAGES}
    for _ in range(REQUESTS):
        for name, path in PAGES.items():
            started = time.perf_counter()
            response = hub.api.get(hub.url + path.format(page=generator.randint(1, STORED_RUNS // 25)))
            times[name].append(1000 * (time.perf_counter() - started))
            if "nightly" not in response.raise_for_status().text:
                sys.exit(f"{response.url} lists no runs.")
    return times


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
    os.environ |= {"NPUSCOPE_HOME": str(home), "NPUSCOPE_DATABASE_URL": database}
    fill_history()
    with Hub(home, database=database) as hub:
        print(f"{kind}, {hub.get('/runs')['total']:,} runs stored")
        slowest_ms = 0.0
        for name, times in page_times_ms(hub).items():
            p50, p95 = statistics.median(times), statistics.quantiles(times, n=20)[-1]
            print(f"  history, {name:9} p50 {p50:5.1f} ms   p95 {p95:5.1f} ms   (goal: under {GOAL_MS})")
            slowest_ms = max(slowest_ms, p95)
        started = time.perf_counter()
        with ThreadPoolExecutor(CLIENTS) as pool:
            counts = sum(pool.map(client, [hub.url] * CLIENTS, range(CLIENTS)), Counter[str]())
        wall_s, added = time.perf_counter() - started, hub.get("/runs")["total"] - STORED_RUNS
    wanted, replies = CLIENTS * JOBS_EACH, sum(counts[f"{digit}xx"] for digit in range(2, 6))
    print(f"  {counts['succeeded']} jobs of {CLIENTS} clients succeeded in {wall_s:.0f} s   (goal: {wanted})")
    print(f"  {added} runs were added   (goal: {wanted})")
    print(f"  {counts['5xx']} of {replies:,} replies were 5xx   (goal: 0)", flush=True)
    return slowest_ms < GOAL_MS and counts["succeeded"] == added == wanted and not counts["5xx"]


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, postgres_server() as postgres:
        databases = {"SQLite": "", "PostgreSQL": postgres.new_database()}
        reached = [reaches_goals(kind, Path(folder, kind), url) for kind, url in databases.items()]
    sys.exit(0 if all(reached) else "A goal is missed.")


if __name__ == "__main__":
    main()

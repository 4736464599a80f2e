"""Times the pages of a real hub with a long history, on SQLite and on PostgreSQL.

The goals: with 100,000 runs stored, the history, a search and a run's page each answer in under 150 ms at p95;
and the page of a run of 10,000 nodes opens in Chromium, with everything drawn, in under 2 s.

    python benchmarks/hub_pages.py
"""

import os
import random
import statistics
import sys
import tempfile
import time
from datetime import timedelta
from pathlib import Path

from playwright.sync_api import sync_playwright

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from scale import write_model

from npuscope.api.estimating import estimate
from npuscope.profile import Profile
from npuscope.results.history import RunSummary
from npuscope.store import rows, runs, schema
from npuscope.store.database import open_database
from tests.support.hub import Hub
from tests.support.needs import program
from tests.support.postgres import postgres_server

STORED_RUNS, GOAL_MS = 100_000, 150
NODES, GOAL_S = 10_000, 2
REQUESTS, OPENINGS = 60, 5
BATCH = 1000
TARGETS = ("mcxn94x", "imxrt700", "imxrt1170", "imx8mp", "imx95")
PAGES = {
    "history, newest": "/history",
    "history, any page": "/history?page={page}",
    "history, filtered": "/history?type=simulated&target=imx95&status=succeeded&page=50",
    "history, REST": "/api/v1/runs?offset={number}",
    "search, one run": "/history?search=nightly+{number}",
    "search, a digit": "/history?search=nightly+{digit}",
    "search, every run": "/history?search=nightly",
    "search, a chip": "/history?search=i.MX+RT700",
    "search, an id": "/history?search={id}",
    "a run's page": "/runs/{id}",
}
ALL_DRAWN = """() =>
    document.querySelector(".report-long td") && !document.querySelector(".report-chart:not([data-drawn])")"""


def id_of(number: int) -> str:
    return random.Random(number).randbytes(6).hex()


def fill_history() -> None:
    """The rows and profiles that saving would write, a thousand at a time."""
    profiles = [estimate("sample:mobilenet_v2", target, save=False) for target in TARGETS]
    database = open_database()
    for start in range(0, STORED_RUNS, BATCH):
        summaries, parts = [], []
        for number in range(start, start + BATCH):
            profile = profiles[number % len(profiles)]
            created = profile.created - timedelta(minutes=number)
            own = {"id": id_of(number), "name": f"nightly {number}", "created": created}
            profile = profile.model_copy(update=own)
            summaries.append(rows.columns(RunSummary.of(profile)))
            (data,) = runs.Packed.of(profile, None).profile
            parts.append({"kind": "profile", "owner": profile.id, "part": 0, "data": data})
        with database.write() as connection:
            connection.execute(schema.runs.insert(), summaries)
            connection.execute(schema.blobs.insert(), parts)
    if not database.is_sqlite:  # as PostgreSQL does by itself within a minute
        with database.engine.connect().execution_options(isolation_level="AUTOCOMMIT") as connection:
            connection.exec_driver_sql("VACUUM ANALYZE")


def pages_are_quick(hub: Hub) -> bool:
    generator = random.Random(0)
    times: dict[str, list[float]] = {name: [] for name in PAGES}
    for _ in range(REQUESTS):
        number = generator.randrange(STORED_RUNS)
        values = {"number": number, "page": number // 25 + 1, "digit": number % 10, "id": id_of(number)}
        for name, path in PAGES.items():
            started = time.perf_counter()
            response = hub.api.get(hub.url + path.format(**values))
            times[name].append(1000 * (time.perf_counter() - started))
            if "sample:mobilenet_v2" not in response.raise_for_status().text:
                sys.exit(f"{response.url} shows no run.")
    p95s = {name: statistics.quantiles(each, n=20)[-1] for name, each in times.items()}
    for name, p95 in p95s.items():
        p50 = statistics.median(times[name])
        print(f"  {name:18} p50 {p50:5.0f} ms   p95 {p95:5.0f} ms   (goal: under {GOAL_MS})", flush=True)
    return max(p95s.values()) < GOAL_MS


def long_run_opens_quickly(hub: Hub, profile: Profile) -> bool:
    """Each opening is in a new session of the browser, so that no script is in its cache."""
    runs.save(open_database(), profile)
    times = []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program("chromium"))
        for _ in range(OPENINGS):
            page = browser.new_page()
            started = time.perf_counter()
            reply = page.goto(f"{hub.url}/runs/{profile.id}", wait_until="commit")
            page.wait_for_function(ALL_DRAWN, timeout=120_000)
            times.append(time.perf_counter() - started)
            size_mb = len(reply.body()) / 1e6
            page.close()
    median = statistics.median(times)
    print(
        f"  {len(profile.nodes):,} nodes, {size_mb:.1f} MB: median {median:.2f} s, "
        f"from {min(times):.2f} to {max(times):.2f} s   (goal: under {GOAL_S})"
    )
    return median < GOAL_S


def main() -> None:
    reached = []
    with tempfile.TemporaryDirectory() as folder, postgres_server() as postgres:
        os.environ["NPUSCOPE_HOME"] = folder
        write_model(Path(folder, "long.tflite"), "operators", NODES)
        long_run = estimate(Path(folder, "long.tflite"), "imx95", save=False)
        for kind, url in {"SQLite": "", "PostgreSQL": postgres.new_database()}.items():
            os.environ |= {"NPUSCOPE_HOME": str(Path(folder, kind)), "NPUSCOPE_DATABASE_URL": url}
            fill_history()
            with Hub(Path(folder, kind), database=url) as hub:
                print(f"{kind}, {hub.get('/runs')['total']:,} runs stored")
                reached += [pages_are_quick(hub), long_run_opens_quickly(hub, long_run)]
    sys.exit(0 if all(reached) else "A goal is missed.")


if __name__ == "__main__":
    main()

"""Times the pages of a real hub with a long history, on SQLite and on PostgreSQL.

The goals: with 100,000 runs stored, the history, a search and a run's page each answer in under 150 ms at p95;
and the page of a run of 10,000 nodes opens in Chromium in under 2 s. The time that its charts take is given too.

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

from playwright.sync_api import Page, sync_playwright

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
REQUESTS, OPENINGS = 60, 3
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
HAS_TABLE = "() => document.querySelector('.report-long td')"
HAS_CHARTS = "() => !document.querySelector('.report-chart:not([data-drawn])')"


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


def opening_times_s(page: Page, url: str) -> tuple[float, float]:
    """Until the figures, the graph and the table of nodes can be used, and until every chart is drawn too."""
    page.goto("about:blank")
    started = time.perf_counter()
    page.goto(url, wait_until="commit")
    page.wait_for_function(HAS_TABLE, timeout=120_000)
    open_s = time.perf_counter() - started
    page.wait_for_function(HAS_CHARTS, timeout=120_000)
    return open_s, time.perf_counter() - started


def long_run_opens_quickly(hub: Hub, profile: Profile) -> bool:
    runs.save(open_database(), profile)
    url = f"{hub.url}/runs/{profile.id}"
    print(f"  a run of {len(profile.nodes):,} nodes, {len(hub.api.get(url).content) / 1e6:.1f} MB")
    first, later = [], []
    with sync_playwright() as playwright, tempfile.TemporaryDirectory() as folder:
        for number in range(OPENINGS):
            # Only a browser with a folder of its own keeps compiled scripts, as a user's does.
            with playwright.chromium.launch_persistent_context(
                Path(folder, str(number)), executable_path=program("chromium")
            ) as browser:
                time.sleep(2)  # it is still starting
                times = [opening_times_s(browser.pages[0], url) for _ in range(4)]
            first.append(times[0])
            later.append(times[-1])
    slowest_s = 0.0
    for name, visits in {"a browser's first visit": first, "its fourth visit": later}.items():
        open_s, drawn_s = map(statistics.median, zip(*visits, strict=True))
        print(f"    {name:24} open in {open_s:.2f} s (goal: under {GOAL_S}), every chart in {drawn_s:.2f} s")
        slowest_s = max(slowest_s, open_s)
    return slowest_s < GOAL_S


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

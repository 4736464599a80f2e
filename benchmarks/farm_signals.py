"""Signals a real hub at random moments of a job, and restarts it: on SQLite and on PostgreSQL, side by side.

The board is an SSH server or this machine.

The goal: no job runs twice at once, is lost, outlives its cancelling, or leaves a workflow or a file.

    python benchmarks/farm_signals.py [--rounds 200]
"""

import argparse
import os
import random
import signal
import sys
import tempfile
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from npuscope.store.database import open_database
from tests.support.hub import Hub
from tests.support.postgres import postgres_server
from tests.support.signals import signal_faults, workflow_count
from tests.support.sshd import ssh_board

SIGNALS = (signal.SIGTERM, signal.SIGTERM, signal.SIGINT, signal.SIGKILL)


def moments(generator: random.Random) -> dict[str, float | None]:
    """Half of them fall between a job's being taken and its start, which is about a tenth of a second."""
    after_s = generator.choice([None, generator.uniform(0, 2), *[generator.uniform(0, 0.1)] * 2])
    return {
        "after_s": after_s,
        "in_start_up_s": generator.uniform(0, 3) if generator.random() < 0.2 else None,
    }


def count_faults(kind: str, folder: Path, url: str, rounds: int) -> int:
    os.environ |= {"NPUSCOPE_HOME": str(folder / "home"), "NPUSCOPE_DATABASE_URL": url}
    generator, sent, faulty = random.Random(kind), Counter[str](), 0
    with ssh_board(folder / "board", "imx8mp") as board:
        board.add_to(None, "evk")
        with Hub(folder / "home", database=url) as hub:
            database = open_database()
            for number in range(rounds):
                chosen, when = generator.choice(SIGNALS), moments(generator)
                sent[chosen.name] += 1
                device, lock = generator.choice([("evk", board.temp), ("local", hub.temp)])
                hub.await_status("online", device)
                if faults := signal_faults(hub, database, device, lock, chosen, cancel=number % 2, **when):
                    faulty += 1
                    print(
                        f"  round {number}, {chosen.name}, {device}, {when}: {'; '.join(faults)}", flush=True
                    )
        board.wait_until_clean()
    left = workflow_count(database) + len(list(hub.temp.iterdir()))
    print(f"{kind}: {faulty} of {rounds} rounds had a fault {dict(sent)}; {left} workflows or files are left")
    return faulty + left


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=200)
    # A shell starts a background job with Ctrl-C ignored, and a hub that is starting would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    each = parser.parse_args().rounds // 2
    with (
        tempfile.TemporaryDirectory() as folder,
        postgres_server() as postgres,
        ProcessPoolExecutor(2) as pool,
    ):
        databases = {"SQLite": "", "PostgreSQL": postgres.new_database()}
        counts = [
            pool.submit(count_faults, kind, Path(folder, kind), url, each) for kind, url in databases.items()
        ]
        faults = [count.result() for count in counts]
    sys.exit("The goal is missed." if any(faults) else 0)


if __name__ == "__main__":
    main()

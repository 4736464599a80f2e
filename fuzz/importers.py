"""Fuzzes one importer: nothing but an NpuscopeError may come out, quickly and in bounded memory.

    pip install atheris
    python fuzz/importers.py modelrunner -max_total_time=60

The first argument names a log of tests/importers/logs.py, which seeds the run. The rest go to libFuzzer.
"""

import sys
import tempfile
from pathlib import Path

import atheris

sys.path[0] = str(Path(__file__).resolve().parents[1])

with atheris.instrument_imports(include=["npuscope.importers"], enable_loader_override=False):
    from npuscope.importers.detect import read_log

from npuscope.errors import NpuscopeError
from npuscope.files import decode_text
from tests.importers.logs import compiled_model, one_of_each, small_model

MODELS = (None, small_model(), compiled_model())


def check(data: bytes) -> None:
    try:
        profile = read_log(
            decode_text(data), graph=MODELS[len(data) % 3], clock_hz=len(data) % 2 * 1e8 or None
        )
    except NpuscopeError as error:
        assert str(error).count("\n") <= 1, "an error is one or two lines"
        return
    assert profile.latency.ms is None or profile.latency.ms > 0, "unknown is never 0"
    assert all((node.ms or 0) >= 0 for node in profile.nodes)
    profile.model_validate(profile.model_dump())


def main() -> None:
    seeds = one_of_each()
    if len(sys.argv) < 2 or sys.argv[1] not in seeds:
        sys.exit(f"Name one of: {', '.join(seeds)}")
    with tempfile.TemporaryDirectory() as corpus:
        for padding in range(6):  # the length picks the model and the clock
            Path(corpus, str(padding)).write_bytes(seeds[sys.argv[1]].encode() + b"\n" * padding)
        atheris.Setup([sys.argv[0], corpus, "-timeout=5", "-rss_limit_mb=1000", *sys.argv[2:]], check)
        atheris.Fuzz()


if __name__ == "__main__":
    main()

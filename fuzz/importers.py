"""Fuzzes one importer: nothing but an NpuscopeError may come out, quickly and in bounded memory.

    pip install atheris
    python fuzz/importers.py modelrunner -max_total_time=60

The first argument names the seed: a log of tests/importers/logs.py, or `saved`. The rest go to libFuzzer.
"""

import sys
import tempfile
from pathlib import Path

import atheris

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

with atheris.instrument_imports(include=["npuscope.importers"], enable_loader_override=False):
    from npuscope.api.importing import import_profile
    from npuscope.errors import NpuscopeError
    from tests.importers.logs import compiled_model, one_of_each, small_model

MODELS = (None, small_model(), compiled_model())


def check(data: bytes) -> None:
    try:
        profile = import_profile(
            data, model=MODELS[len(data) % 3], clock=len(data) % 2 * 1e8 or None, save=False
        )
    except NpuscopeError as error:
        assert str(error).count("\n") <= 1, "an error is one or two lines"
        return
    if b'"schema"' not in data:  # a saved profile keeps the figures that it has
        assert profile.latency.ms is None or profile.latency.ms > 0, "unknown is never 0"
        assert all((node.ms or 0) >= 0 for node in profile.nodes)
    profile.model_validate_json(profile.model_dump_json())


def main() -> None:
    seeds = one_of_each()
    seeds["saved"] = import_profile(seeds["modelrunner"].encode(), save=False).model_dump_json()
    if len(sys.argv) < 2 or sys.argv[1] not in seeds:
        sys.exit(f"Name one of: {', '.join(seeds)}")
    with tempfile.TemporaryDirectory() as corpus:
        for padding in range(6):  # the length picks the model and the clock
            Path(corpus, str(padding)).write_bytes(seeds[sys.argv[1]].encode() + b"\n" * padding)
        atheris.Setup([sys.argv[0], corpus, "-timeout=5", "-rss_limit_mb=1000", *sys.argv[2:]], check)
        atheris.Fuzz()


if __name__ == "__main__":
    main()

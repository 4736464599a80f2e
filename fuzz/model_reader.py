"""Fuzzes the model reader: nothing but an NpuscopeError may come out, quickly and in bounded memory.

A file that the reader accepts is also inspected, written again, estimated and advised on, since all of that
relies on the reader's checks. Models that the tests build seed the run. Arguments go to libFuzzer.

    pip install atheris
    python fuzz/model_reader.py -max_total_time=300
"""

import contextlib
import random
import sys
import tempfile
from pathlib import Path

import atheris

sys.path[0] = str(Path(__file__).resolve().parents[1])

with atheris.instrument_imports(include=["npuscope.graph"], enable_loader_override=False):
    from npuscope.errors import NpuscopeError
    from tests.analysis.advice import faults
    from tests.graph import damage, zoo

FAULTY = (
    faults.in_int16, faults.channels_first, faults.float_island, faults.unsupported_activation,
    faults.batch_trick, faults.decoded_inside, faults.odd_channels, faults.wide_middle,
)  # fmt: skip


def mutate(data: bytes, max_size: int, seed: int) -> bytes:
    """Moving bytes breaks every offset, so most changes keep the layout and alter what it says."""
    source = random.Random(seed)
    if source.random() < 0.2:
        return atheris.Mutate(data, max_size)
    if source.random() < 0.5:
        with contextlib.suppress(NpuscopeError):
            return damage.with_wrong_field(data, source)[:max_size]
    return damage.with_wrong_word(data, source)


def main() -> None:
    with tempfile.TemporaryDirectory() as corpus:
        for number, layers in enumerate([*zoo.LAYERS, *FAULTY]):
            Path(corpus, str(number)).write_bytes(zoo.model_bytes(layers))
        flags = [corpus, "-timeout=10", "-rss_limit_mb=1000", "-max_len=40000", "-len_control=0"]
        atheris.Setup([sys.argv[0], *flags, *sys.argv[1:]], damage.use_or_refuse, custom_mutator=mutate)
        atheris.Fuzz()


if __name__ == "__main__":
    main()

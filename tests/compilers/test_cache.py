import os

from npuscope.compilers import cache


def compile_counted(calls, model=b"model", configuration=("tool", "1")):
    def compile_model():
        calls.append(model)
        return {"out": model * 100}

    return cache.cached(model, list(configuration), compile_model)


def test_an_entry_is_keyed_by_model_and_configuration():
    calls = []
    assert compile_counted(calls) == compile_counted(calls) == {"out": b"model" * 100}
    assert len(calls) == 1
    compile_counted(calls, b"other")
    compile_counted(calls, configuration=("tool", "2"))
    assert len(calls) == 3


def test_a_damaged_entry_costs_one_more_compile(home):
    calls = []
    compile_counted(calls)
    (entry,) = home.glob("cache/compiled/*.zip")
    entry.write_bytes(entry.read_bytes()[:40])
    assert compile_counted(calls) == compile_counted(calls) == {"out": b"model" * 100}
    assert len(calls) == 2


def test_a_flipped_bit_in_any_byte_costs_one_more_compile(home):
    calls = []
    compile_counted(calls, b"m")
    (entry,) = home.glob("cache/compiled/*.zip")
    whole = entry.read_bytes()
    for at, byte in enumerate(whole):
        entry.write_bytes(whole[:at] + bytes([byte ^ (1 << at % 8)]) + whole[at + 1 :])
        assert compile_counted(calls, b"m") == compile_counted(calls, b"m") == {"out": b"m" * 100}
    assert len(calls) == 1 + len(whole)


def test_a_cache_that_cannot_be_written_is_done_without(home):
    (home / "cache").write_text("a file where the folder should be")
    assert compile_counted([]) == {"out": b"model" * 100}


def test_a_full_cache_drops_its_oldest_entry(home, monkeypatch):
    monkeypatch.setattr(cache, "LIMIT_BYTES", 1000)
    calls = []
    compile_counted(calls, b"first")
    os.utime(next(home.glob("cache/compiled/*.zip")), (1, 1))
    for model in (b"later", b"later", b"first"):
        compile_counted(calls, model)
    assert calls == [b"first", b"later", b"first"]

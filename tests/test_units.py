import pytest
from hypothesis import given
from hypothesis import strategies as st

from npuscope import units
from npuscope.errors import InputError


@pytest.mark.parametrize(
    ("parse", "given_text", "value"),
    [
        (units.parse_ms, "10ms", 10),
        (units.parse_ms, " 10 MS ", 10),
        (units.parse_ms, "10", 10),
        (units.parse_ms, "1.5s", 1500),
        (units.parse_ms, "500us", 0.5),
        (units.parse_ms, "500\u00b5s", 0.5),
        (units.parse_ms, 2.5, 2.5),
        (units.parse_budget, "10ms", 10),
        (units.parse_budget, "40fps", 25),
        (units.parse_budget, " 0.5 FPS ", 2000),
        (units.parse_budget, "100Hz", 10),
        (units.parse_bytes, "64KiB", 65536),
        (units.parse_bytes, "64 kB", 65536),
        (units.parse_bytes, "1.5M", 1572864),
        (units.parse_bytes, "0", 0),
        (units.parse_hz, "150MHz", 150e6),
        (units.parse_hz, "1 GHz", 1e9),
        (units.parse_share, "5%", 0.05),
    ],
)
def test_quantities_are_read_as_people_type_them(parse, given_text, value):
    assert parse(given_text) == pytest.approx(value)


@pytest.mark.parametrize(
    ("parse", "given_text"),
    [
        *((units.parse_ms, text) for text in ("", "fast", "0ms", "-3ms", "1,5ms", "10 min", "nan", "1e999")),
        (units.parse_ms, float("nan")),
        *((units.parse_budget, text) for text in ("fps", "0fps", "-30fps", "1e-30fps", "150MHz")),
        (units.parse_ms, "30fps"),
        (units.parse_bytes, "64 bits"),
        (units.parse_bytes, -1),
        (units.parse_hz, "150"),
        (units.parse_hz, 150),
        (units.parse_share, "5"),
    ],
)
def test_an_ambiguous_or_impossible_quantity_is_refused_with_an_example(parse, given_text):
    with pytest.raises(InputError, match="Write it like"):
        parse(given_text)


@given(st.floats(min_value=1e-12, max_value=1e12))
def test_a_time_above_zero_never_prints_as_zero(ms):
    assert set(units.format_ms(ms)) & set("123456789")


@pytest.mark.parametrize("show", [units.format_ms, units.format_bytes, units.format_count])
def test_an_unknown_figure_prints_as_unknown(show):
    assert show(None) == "unknown"


def test_sizes_print_in_binary_units():
    assert [units.format_bytes(size) for size in (12, 1024, 1536, 2 << 20)] == [
        "12 B",
        "1 KiB",
        "1.5 KiB",
        "2 MiB",
    ]


def test_an_estimate_has_two_digits():
    shown = [units.format_estimate(ms) for ms in (3.2149, 0.04567, 61.465, 7712.3, 9.96)]
    assert shown == ["3.2 ms", "0.046 ms", "61 ms", "7,700 ms", "10 ms"]


def _number(text):
    return float(text.split()[0].replace(",", ""))


@given(st.floats(0.01, 1e5), st.floats(1e-12, 0.1), st.sampled_from(["measured", "modelled"]))
def test_a_time_just_over_its_budget_prints_as_over(budget_ms, excess, basis):
    shown = units.format_time(budget_ms * (1 + excess), basis, budget_ms)
    assert _number(shown) > _number(units.format_budget(budget_ms))


def test_a_size_just_over_its_limit_prints_as_over():
    assert units.format_against(262_150, 262_144) == ("262,150 B", "262,144 B")
    assert units.format_against(300 << 10, 256 << 10) == ("300 KiB", "256 KiB")

import pytest

from npuscope.compilers import neutron
from npuscope.errors import InputError, ToolError
from npuscope.targets.catalog import get_target
from tests.importers.logs import small_model
from tests.support.neutron_compiler import install_compiler  # noqa: F401

# ruff: noqa: F811

MODEL, MCX = small_model(), get_target("mcxn94x")


@pytest.mark.parametrize(
    "name", ["neutron-converter", "neutron_converter", "neutron-compiler", "neutron_compiler"]
)
def test_the_compiler_is_found_under_each_of_its_names(install_compiler, name):
    installed = install_compiler("", name=name)
    assert neutron.find_compiler() == installed.path


def test_the_setting_names_a_compiler_of_any_name(install_compiler, monkeypatch, tmp_path):
    installed = install_compiler("", name="my converter")
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(ToolError, match="not installed"):
        neutron.convert(MODEL, MCX)
    monkeypatch.setenv(neutron.SETTING, str(installed.path))
    assert neutron.find_compiler() == installed.path
    monkeypatch.setenv(neutron.SETTING, str(tmp_path / "gone"))
    with pytest.raises(InputError, match=neutron.SETTING):
        neutron.find_compiler()


def test_a_conversion_gives_the_model_log_and_statistics_and_runs_once(install_compiler):
    installed = install_compiler("the log", b"converted")
    expected = neutron.Converted(b"converted", "the log", {"subgraph_007": "the ticks"}, "3.2.2")
    assert neutron.convert(MODEL, MCX) == neutron.convert(MODEL, MCX) == expected
    assert neutron.convert(MODEL, get_target("imx95"), [neutron.PROFILING]).model == b"converted"
    first, second = installed.calls
    assert first.endswith("--target mcxn94x --dump-statistics-file")
    assert "--target imx95 --use-profiling" in second


def test_an_old_compiler_is_not_asked_for_statistics(install_compiler):
    installed = install_compiler("the log", version="2.0.2")
    assert neutron.convert(MODEL, MCX).statistics == {}
    assert "--dump" not in installed.calls[0]


def test_a_failure_quotes_the_last_line_and_keeps_the_log(install_compiler):
    install_compiler("starting\nERROR: bad tensor\n", status=4)
    with pytest.raises(ToolError, match=r"status 4 \(ERROR: bad tensor\)") as error:
        neutron.convert(MODEL, MCX)
    assert "starting" in error.value.raw_log


def test_a_board_cannot_do_without_the_converted_model(install_compiler):
    install_compiler("the log")
    with pytest.raises(ToolError, match="wrote no model"):
        neutron.compile_for_board(MODEL, MCX)


def test_a_compiler_that_hangs_is_stopped(install_compiler, monkeypatch):
    install_compiler("", sleep_s=600)
    monkeypatch.setattr(neutron, "TIME_LIMIT_S", 0.3)
    with pytest.raises(ToolError, match="time limit"):
        neutron.convert(MODEL, MCX)


def test_a_chip_with_no_neutron_is_refused():
    with pytest.raises(InputError, match="has no Neutron"):
        neutron.convert(MODEL, get_target("imx93"))

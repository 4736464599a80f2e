import asyncio
import time

import pytest

from npuscope.api.estimating import estimate
from npuscope.api.runs import history, load_run, raw_log
from npuscope.api.saving import finish_run
from npuscope.graph.builder import ModelBuilder
from npuscope.tui.app import ProfilerApp
from tests.support import profiles
from tests.support.sshd import ssh_board
from tests.support.vision import RED, colour_classifier, save_images


class User:
    """Drives the app by its keys, and sees only what is on its 80x24 screen."""

    def __init__(self, pilot):
        self.app, self.press, self.click = pilot.app, pilot.press, pilot.click

    @property
    def screen(self):
        return "\n".join(strip.text for strip in self.app.screen._compositor.render_strips())

    async def sees(self, *texts):
        deadline = time.monotonic() + 25
        while not all(text in self.screen for text in texts):
            assert time.monotonic() < deadline, f"{texts} never appeared in:\n{self.screen}"
            await asyncio.sleep(0.05)

    def fills(self, **fields):
        for field, value in fields.items():
            self.app.query_one(f"#profile #{field}").value = str(value)

    def order_of(self, *texts):
        return sorted(texts, key=self.screen.index)


def drive(steps, **arguments):
    async def session():
        async with ProfilerApp(**arguments).run_test(size=(80, 24)) as pilot:
            await steps(User(pilot))

    asyncio.run(session())


@pytest.fixture(autouse=True)
def _in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def neutron_model(tmp_path):
    builder = ModelBuilder()
    return str(builder.save(tmp_path / "npu.tflite", builder.custom("NeutronGraph", [builder.input((1, 8))])))


def test_it_opens_on_help_and_the_function_keys_change_the_page():
    async def steps(user):
        await user.sees("Start here", "fills in its chip", "F2 History", "F8 Optimize")
        for key, text in (
            ("f2", "No runs yet"),
            ("f3", "sample:kws"),
            ("f4", "Ground truth"),
            ("f1", "Start here"),
        ):
            await user.press(key)
            await user.sees(text)

    drive(steps)


def test_a_model_goes_from_the_files_through_the_dialog_to_its_layers(tmp_path):
    (tmp_path / "[red]models").mkdir()
    (tmp_path / "[red]models" / "[b]net.tflite").write_bytes(colour_classifier().data)

    async def steps(user):
        await user.press("f3")
        await user.sees("[red]models/")
        await user.press("down", "enter")
        await user.sees("[b]net.tflite")
        await user.press("down", "enter")
        await user.sees("[b]net.tflite", "cores, XNNPACK")
        user.fills(runs=3)
        await user.press("enter")
        await user.sees("Neutron", "VX", "Ethos-U", "XNNPACK", "No delegate")
        assert user.screen.count("not installed") == 3
        await user.press("down", "enter")
        await user.sees("measured, mean of 3 runs", "FULLY_CONNECTED", "Time\u25bc", "s,r Sort", "f10 Quit")

    drive(steps)
    assert load_run(history().runs[0].id).settings["delegate"] == "none"


@pytest.mark.parametrize("key", ["escape", "f10"])
def test_a_pipeline_shows_live_figures_until_it_is_cancelled_or_the_app_closes(tmp_path, key):
    save_images(tmp_path / "images", {"a.png": RED})

    async def steps(user):
        await user.press("f3", "down", "i")
        await user.sees("Detected")
        user.fills(runs=3, frames=10_000_000)
        await user.press("f5")
        await user.sees(
            "median", "frames a second at depth", "decode", "postprocess", "Peak memory", "Temperature"
        )
        await user.press("f2", key)
        if key == "escape":
            await user.sees("Cancelled", "Ground truth")

    drive(steps, model="sample:resnet8", delegate="xnnpack")
    assert history().runs == []


def test_the_form_is_filled_from_the_board_and_a_neutron_model_gets_its_own_dialog(tmp_path, neutron_model):
    async def steps(user):
        await user.sees("imx95", "2026 Q1", "Neutron", "i.MX 95")
        user.fills(runs=3)
        await user.press("f5")
        await user.sees("compiled for Neutron", "Zero-copy", "Staging", "statistics file")
        assert "XNNPACK" not in user.screen
        await user.press("tab", *"absent.txt", "enter")
        await user.sees("absent.txt does not exist")
        await user.press("f5")
        await user.sees("Staging")
        await user.press("down", "enter")
        await user.sees("measured, mean of 3 runs", "NPU (Neutron)")

    with ssh_board(tmp_path / "board", "imx95") as board:
        board.add_to(None, "evk")
        drive(steps, model=neutron_model, device="evk")
    assert "NEUTRON_ENABLE_ZERO_COPY is 0" in raw_log(history().runs[0].id)


def test_a_delegate_given_at_the_start_skips_the_neutron_dialog_too(neutron_model):
    async def steps(user):
        await user.press("f5")
        await user.sees("compiled for")
        assert "Zero-copy" not in user.screen

    drive(steps, model=neutron_model, delegate="xnnpack")


def test_an_estimate_starts_from_the_form_and_lands_in_the_history():
    async def steps(user):
        await user.press("f6")
        await user.sees("Choose a chip to estimate for")
        await user.press("enter", "down", "enter", "f6")
        await user.sees("modelled", "DEPTHWISE_CONV_2D")
        await user.press("f2")
        await user.sees("simulated", "1 of 1 run")

    drive(steps, model="sample:kws")


def test_fit_leads_to_a_chips_layers_and_to_the_optimised_file(tmp_path):
    builder = ModelBuilder()
    builder.save(
        tmp_path / "[b]net.tflite", builder.op("GELU", [builder.conv(builder.input((1, 2, 2, 8)), 8)])
    )
    written = tmp_path / "[b]net_mcxn546.tflite"

    async def steps(user):
        await user.press("f7", "tab", *"1s", "enter")
        await user.sees("[b]net.tflite", "a budget of 1,000 ms", "Smallest chip that passes: imx93")
        await user.press("enter")
        await user.sees("GELU", "imx93, CPU", "Time\u25bc")
        await user.press("escape", "ctrl+home")
        await user.sees("fail: cannot run \u2192 pass", "MCX N546: fail", "kernel for GELU")
        await user.press("o")
        await user.sees("Keep float", "MCX N546", "1s")
        await user.press("f5")
        await user.sees("Verdict: pass", f"Wrote {written.name}", "Before", "Proof")
        content = written.read_bytes()
        await user.press("escape", "f5")
        await user.sees("exists, and is left as it is")
        assert written.read_bytes() == content

    drive(steps, model="[b]net.tflite")
    assert estimate(written, "mcxn546", save=False).runnable


def test_each_form_asks_for_what_it_lacks_by_the_name_of_its_field(tmp_path):
    builder = ModelBuilder(dtype="float32")
    builder.save(tmp_path / "open.tflite", builder.conv(builder.input((1, -1, -1, 3)), 8))

    async def steps(user):
        for page, start in (("f4", "f6"), ("f7", "f5"), ("f8", "f5")):
            await user.press(page)
            for chip in user.app.query("#chip"):
                chip.value = "mcxn94x"
            await user.press(start)
            await user.sees('Fill in "Input shape"', "1x224x224x3")
        await user.press(*["tab"] * 6, *"1x8x8x3", "enter")
        await user.sees("must be quantised", '"Samples"')
        assert "--data" not in user.screen

    drive(steps, model="open.tflite")
    assert [path.name for path in tmp_path.iterdir()] == ["open.tflite"]


def test_mistakes_in_the_form_are_explained_in_place():
    async def steps(user):
        for fields, message in (
            ({}, "Choose a model"),
            ({"model": "'[/b].tflite'"}, " [/b].tflite does not exist"),
            ({"model": "sample:kws", "runs": "many"}, "Runs must be a whole number, not 'many'"),
            ({"runs": 3, "depth": "deep"}, "Cannot use 'deep'"),
        ):
            user.fills(**fields)
            await user.press("f4", "f5")
            await user.sees(message)

    drive(steps, delegate="auto")


def test_the_layers_sort_by_key_and_by_heading_with_unknowns_last():
    times = {"bravo": 2.0, "charlie": 10.0, "delta": None, "alpha": 0.5}
    nodes = [profiles.node(index, ms=ms, name=name) for index, (name, ms) in enumerate(times.items())]
    finish_run(profiles.measured([12.5], nodes), name="saved", save=True)

    async def steps(user):
        await user.press("f2", "enter")
        await user.sees("Time\u25bc")
        assert user.order_of(*times) == ["charlie", "bravo", "alpha", "delta"]
        await user.press("r")
        await user.sees("Time\u25b2")
        assert user.order_of(*times) == ["alpha", "bravo", "charlie", "delta"]
        await user.press("s", "s")
        await user.sees("Id\u25b2")
        assert user.order_of(*times) == list(times)
        await user.click("DataTable", offset=(7, 0))
        await user.sees("Name\u25b2")
        assert user.order_of(*times) == sorted(times)

    drive(steps)


def test_users_text_is_shown_as_it_is_on_every_screen():
    finish_run(profiles.hostile(), name="[red]x[/]\x1b[2J", save=True)

    async def steps(user):
        for key, text in (("f2", "1 of 1 run"), ("enter", "Share"), ("tab", "Total time")):
            await user.press(key)
            await user.sees(text, "[red]x[/]")
            assert "\x1b" not in user.screen

    drive(steps)


def test_without_a_terminal_the_command_says_so(cli):
    outcome = cli("tui")
    assert (outcome.code, "needs a terminal" in outcome.err) == (2, True)

"""The device file, and the commands `devices` and `doctor`."""

import re
from concurrent.futures import ThreadPoolExecutor

import pytest

from npuscope.api.devices import add_device, list_devices, remove_device
from npuscope.errors import InputError
from npuscope.measure.address import parse_address
from npuscope.measure.device_file import read_devices
from npuscope.measure.survey import image_matches
from tests.support.firmware import Firmware, serial_board

BY_HAND = """# The lab

# On the desk
[devices.evk]
address = "root@127.0.0.1:2222"  # behind the jump host
target = "i.MX 95"
env = { NEUTRON_ENABLE_ZERO_COPY = 0 }

# Do not unplug
[devices.frdm]
address = 'serial:COM3'
target = "mcxn947"
"""


def named(outcome):
    return {device["name"]: device for device in outcome.json["devices"]}


def tools(outcome):
    return {tool["name"]: tool for tool in outcome.json["tools"]}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("root@imx95evk.local", ("ssh", "root", "imx95evk.local", None, "")),
        ("ssh://me@corp.example@[fe80::1%eth0]:2222", ("ssh", "me@corp.example", "[fe80::1%eth0]", 2222, "")),
        ("serial:COM3", ("serial", None, "", None, "COM3")),
        (
            "serial:/dev/serial/by-id/usb-NXP_(r0)@921600",
            ("serial", None, "", 921600, "/dev/serial/by-id/usb-NXP_(r0)"),
        ),
        ("http://frdm", ("http", None, "frdm", 10818, "")),
        ("http://pc:10919/serial/COM3/v1/", ("http", None, "pc", 10919, "/serial/COM3")),
    ],
)
def test_an_address_is_taken_apart(text, expected):
    address = parse_address(text)
    assert (address.kind, address.user, address.host, address.port, address.path) == expected


@pytest.mark.parametrize(
    "text",
    [
        "-v@evk",
        "root@-v",
        "root@evk;ls",
        "root@$(ls)",
        "`ls`@evk",
        "root@a b",
        "root@evk\n",
        "root@",
        "a@b:0",
        "a@b:65536",
        "serial:",
        "https://evk",
        "",
    ],
)
def test_only_plain_names_are_addresses(text):
    with pytest.raises(InputError, match="not a device's address"):
        parse_address(text)


@pytest.mark.parametrize(
    ("wanted", "matches"),
    [
        ("2026q1", True),
        ("2026-Q1", True),
        ("LF6.18.2", True),
        ("lf-6.18.2-1.0.0", True),
        ("2026", False),
        ("6.18.20", False),
    ],
)
def test_an_image_is_named_by_its_quarter_or_its_release(wanted, matches):
    assert image_matches(wanted, "2026 Q1", "LF6.18.2_1.0.0") == matches


def test_a_board_is_added_listed_checked_and_removed(cli, board):
    added = named(cli("devices", "add", "lab", board.address, "--ssh-config", board.ssh_config, "--json"))[
        "lab"
    ]
    facts = {"target": "imx8mp", "image": "2026 Q1", "backends": ["npu", "gpu", "cpu"]}
    assert added.items() >= (facts | {"online": True}).items()
    assert named(cli("devices", "--json"))["lab"] == added | {"online": None}
    assert cli("devices", "--json", "list").json == cli("devices", "list", "--json").json

    board.root.write("/proc/sys/kernel/osrelease", "6.12.49-lts-next")
    assert cli("devices", "check", "lab").code == 0
    rows = [" ".join(line.split()) for line in cli("devices", "list").out.splitlines()]
    assert any(row.startswith("lab ") and "imx8mp 2025 Q4 npu gpu cpu" in row for row in rows)

    assert cli("devices", "remove", "lab").code == 0
    assert list(named(cli("devices", "list", "--json"))) == ["local", "evk"]


def test_a_check_reports_each_offline_board_and_stores_the_others(cli, board, closed_port):
    arguments = ("devices", "add", "gone", f"http://127.0.0.1:{closed_port}")
    refused = cli(*arguments)
    assert (refused.code, "--no-check" in refused.err) == (3, True)
    assert cli(*arguments, "--no-check").code == 0
    outcome = cli("devices", "check", "--json")
    assert outcome.code == 3
    assert {name: each["online"] for name, each in named(outcome).items()} == {"evk": True, "gone": False}
    assert named(cli("devices", "--json"))["evk"]["target"] == "imx8mp"


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["add", "evk", "root@127.0.0.1"], "--replace"),
        (["add", "local", "root@127.0.0.1"], "always means this machine"),
        (["add", "my board", "root@127.0.0.1"], "Cannot name a device"),
        (["add", "new", "root@127.0.0.1", "--env", "A B=1"], "env"),
        (["add", "new", "root@127.0.0.1", "--target", "imx96"], "imx95"),
        (["add", "new", "serial:COM3", "--target", "imx95"], "is no MCU"),
        (["remove", "evj"], "Did you mean evk?"),
    ],
)
def test_a_refused_change_leaves_the_file_as_it_was(cli, home, arguments, words):
    (home / "devices.toml").write_text(BY_HAND)
    outcome = cli("devices", *arguments, *["--no-check"] * (arguments[0] == "add"))
    assert outcome.code == 2
    assert words in outcome.err
    assert (home / "devices.toml").read_text() == BY_HAND


@pytest.mark.parametrize(
    ("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n")]
)
def test_a_file_written_by_hand_is_read_and_keeps_its_comments(home, encoding, newline):
    path = home / "devices.toml"
    path.write_text(BY_HAND, encoding=encoding, newline=newline)
    assert [device.target for device in list_devices(local=False).devices] == ["imx95", "mcxn94x"]
    assert read_devices(None)[0].entry.env == {"NEUTRON_ENABLE_ZERO_COPY": "0"}
    add_device("third", "root@127.0.0.1", check=False)
    assert path.read_text().startswith(BY_HAND)
    remove_device("evk")
    assert "# Do not unplug\n[devices.frdm]\naddress = 'serial:COM3'" in path.read_text()
    assert [device.name for device in read_devices(None)] == ["frdm", "third"]


def test_a_replaced_device_leaves_the_comments_where_they_were(home):
    path = home / "devices.toml"
    path.write_text(BY_HAND)
    add_device(
        "evk", "root@127.0.0.1:2222", env={"A": "1"}, allow_flash_write=True, replace=True, check=False
    )
    assert re.search(
        r"(?s)desk\n\[devices.evk\].*# behind.*# Do not unplug\n\[devices.frdm\]", path.read_text()
    )
    entry = read_devices(None)[0].entry
    assert (entry.target, entry.env, entry.allow_flash_write) == (None, {"A": "1"}, True)


def test_a_file_of_dotted_keys_can_be_changed(home):
    (home / "devices.toml").write_text('devices.a.address = "root@a"\ndevices.b.address = "root@b"\n')
    add_device("a", "root@c", env={"X": "1"}, replace=True, check=False)
    assert [(each.address.text, each.entry.env) for each in read_devices(None)] == [
        ("root@c", {"X": "1"}),
        ("root@b", {}),
    ]


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("[devices.evk\n", "line 1"),
        ("[devices.evk]\nadress = 'root@evk'\n", "devices.evk.ad"),
        ("[devices.evk]\naddress = 'root@evk; ls'\n", "not a device's address"),
        ("format = 2\n", "newer npuscope"),
    ],
)
def test_a_faulty_file_is_named_with_its_fault(cli, home, content, words):
    (home / "devices.toml").write_text(content)
    outcome = cli("devices")
    assert outcome.code == 2
    assert words in outcome.err
    assert "devices.toml" in outcome.err


def test_devices_added_at_once_are_all_kept():
    names = [f"evk{number}" for number in range(6)]
    with ThreadPoolExecutor(len(names)) as pool:
        list(pool.map(lambda name: add_device(name, f"root@{name}", check=False), names))
    assert sorted(device.name for device in read_devices(None)) == names


def test_doctor_says_what_this_machine_lacks_and_what_that_would_add(cli, monkeypatch):
    monkeypatch.setenv("PATH", "")
    found = tools(cli("doctor", "--json"))
    assert [found[name]["installed"] for name in ("Vela", "TFLite runtime", "ssh")] == [True, True, False]
    assert (found["ssh"]["adds"], found["ssh"]["next_step"]) == (
        "Runs on Linux boards",
        "Install an OpenSSH client.",
    )
    assert "Neutron compiler" in cli("doctor").out.partition("Missing")[2]


def test_doctor_examines_a_board(cli, board):
    board.root.at("/dev/galcore").unlink()
    found = tools(cli("doctor", "--device", "evk", "--json"))
    assert found["TFLite runtime"]["detail"].startswith("TFLite 2.17.1")
    missing = {name for name, tool in found.items() if not tool["installed"]}
    assert missing == {"benchmark_model", "VX driver", "VX counters", "perf and DDR counters"}
    board.wait_until_clean()


def test_doctor_says_why_an_old_neutron_driver_gives_no_ticks(cli, become):
    become("imx95", "6.12.34")
    ticks = tools(cli("doctor", "--json"))["Neutron 3.0.1+"]
    assert (ticks["installed"], ticks["next_step"]) == (False, "The driver is 2.x; use a newer image.")


def test_doctor_greets_an_mcu_without_changing_it(cli):
    firmware = Firmware()
    with serial_board(firmware) as address:
        assert tools(cli("doctor", "--device", address, "--json"))["Model runner firmware"]["installed"]
    assert firmware.commands == [""]

import pytest

import npuscope
from npuscope.errors import InputError
from npuscope.targets.catalog import all_targets, get_target, target_for_compatible

CHIPS = {
    "mcxn54x", "mcxn94x", "imxrt700", "imxrt1060", "imxrt1170", "imx8mm", "imx8mn", "imx8mq", "imx8mp",
    "imx93", "imx943", "imx95", "imx952", "mcxn546", "mcxn946",
}  # fmt: skip
SLOW_BOARD = 'based_on = "imx93"\nname = "Caf\u00e9 board"\n\n[cpu]\nclock_hz = 850e6\n'


@pytest.fixture
def user_file(home):
    def write(text, name="mine", encoding="utf-8"):
        (home / "targets").mkdir(exist_ok=True)
        (home / "targets" / f"{name}.toml").write_bytes(text.encode(encoding))

    return write


def test_targets_lists_the_chips_smallest_first(cli):
    listed = cli("targets", "--json").json["targets"]
    assert {target["id"] for target in listed} == CHIPS
    assert [target["rank"] for target in listed] == sorted(target["rank"] for target in listed)
    assert all(chip in cli("targets").out for chip in CHIPS)


@pytest.mark.parametrize(
    ("name", "chip"),
    [("i.MX 8M Plus", "imx8mp"), ("imx8mpevk", "imx8mp"), ("MCXN947", "mcxn94x"), ("i.MX-RT700", "imxrt700")],
)
def test_names_match_whatever_their_case_dots_spaces_and_dashes(name, chip):
    assert get_target(name).id == chip


def test_an_unknown_name_suggests_the_nearest():
    with pytest.raises(InputError, match="Did you mean imxrt700"):
        get_target("imxrt7000")


def test_a_device_tree_names_its_chip_by_a_whole_entry():
    assert target_for_compatible(["fsl,imx952-evk", "fsl,imx952"]).id == "imx952"
    assert target_for_compatible(["fsl,imx9"]) is None


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_a_users_chip_changes_only_what_it_states(user_file, encoding):
    user_file(SLOW_BOARD.replace("\n", "\r\n"), encoding=encoding)
    mine, base = get_target("caf\u00e9 board"), get_target("imx93")
    assert (mine.id, mine.cpu.clock_hz, mine.npu, mine.memory) == ("mine", 850e6, base.npu, base.memory)


def test_a_users_chip_is_estimated_and_named_as_the_source(user_file):
    user_file(SLOW_BOARD)
    mine, base = (
        npuscope.estimate("sample:kws", chip, engine="cpu", save=False) for chip in ("mine", "imx93")
    )
    assert mine.latency.ms == pytest.approx(2 * base.latency.ms, rel=0.02)
    assert mine.settings["source"] == "user file mine.toml"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("based_on = imx93", "not valid TOML"),
        ('based_on = "imx39"', "'imx39', which is no target"),
        ('based_on = "mine"', "builds on itself"),
        ('based_on = "imx93"\n[cpu]\nclock = 1e9', "cpu.clock: Extra inputs"),
        ('based_on = "imx93"\n[cpu]\nclock_hz = -1', "cpu.clock_hz"),
        ('based_on = "imx93"\n[cpu]\nclock_hz = 1700', "cpu.clock_hz"),
        ('based_on = "imx93"\nid = "imx95"', "already means i.MX 95"),
        ('based_on = "imx93"\nformat = 3', "newer npuscope"),
        ('based_on = "imx93"\n[cpu.coefficients]\ncycles_per_operater = 3', "mean cycles_per_operator?"),
        ('based_on = "imx93"\n[npu]\nlike = "imx8mm"', "'imx8mm', which has none"),
        ("", "kind: Field required"),
    ],
)
def test_a_faulty_user_file_is_named_with_its_cause_and_blocks_no_built_in_chip(user_file, text, cause):
    user_file(text)
    with pytest.raises(InputError, match=r"mine\.toml") as raised:
        all_targets()
    assert cause in str(raised.value)
    assert get_target("imx93").name == "i.MX 93"

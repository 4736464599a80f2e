import pytest

import npuscope
from npuscope.errors import InputError
from tests.importers.logs import small_model
from tests.support.conversions import converted

MODEL = '[[models]]\nfile = "a.tflite"\nrate = "10Hz"\n'


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (MODEL + 'budgte = "2ms"', "budgte of model 1 is no known key. Did you mean budget?"),
        (MODEL.replace("rate", "Rate"), "Rate of model 1 is no known key. Did you mean rate?"),
        (MODEL.replace("models", "model"), "model is no known key. Did you mean models?"),
        (MODEL + 'battery = "1Wh"', "battery of model 1 is no known key. It belongs at the top"),
        (
            '[power.imx93]\nidle = "1mW"\n' + MODEL,
            "power.imx93.idle is no known key. The keys there are cpu,",
        ),
        ('[power]\ncpu = "1mW"\n' + MODEL, "power: Unknown target 'cpu'"),
        ("power.imx93.cpu = 30\n" + MODEL, 'power.imx93.cpu: 30 has no unit. Write it like "30mW"'),
        ('power.imx93.cpu = "30mA"\n' + MODEL, "the current times the voltage"),
        ('power.mcxn947.cpu = "3mW"\npower.mcxn94x.npu = "3mW"\n' + MODEL, "are the same chip"),
        (MODEL + MODEL + "budget = 20", "budget of model 2: 20 has no unit"),
        (MODEL + 'budget = "20"', "budget of model 1: 20 has no unit"),
        (MODEL + "budget = 20ms", "That line is: budget = 20ms"),
        (MODEL.replace('"10Hz"', "10"), "rate of model 1: 10 has no unit"),
        (MODEL.replace("10Hz", "0Hz"), "rate of model 1: Cannot use '0Hz'"),
        (MODEL.replace('rate = "10Hz"', ""), "rate of model 1 is missing"),
        ("reserve = 64\n" + MODEL, "reserve: 64 has no unit"),
        ('battery = "220mAh"\n' + MODEL, "battery: Cannot use '220mAh'"),
        ('targets = ["imx39"]\n' + MODEL, "targets: Unknown target 'imx39'"),
        ("format = 2\n" + MODEL, "newer npuscope"),
        ("", "Give each a table that starts with [[models]]"),
        (MODEL.replace("[[models]]", "[models]"), "Give each a table that starts with [[models]]"),
        (MODEL + MODEL.replace("a.tflite", "b.tflite"), "file of model 2: "),
        (MODEL.replace("a.tflite", "npu.tflite"), "file of model 1: npu.tflite is already compiled"),
        (MODEL + 'converted.imxrt700 = "npu.tflite"', "converted.imxrt700 of model 1: "),
    ],
)
def test_a_fault_names_its_key(cli, tmp_path, text, cause):
    (tmp_path / "a.tflite").write_bytes(small_model().data)
    (tmp_path / "npu.tflite").write_bytes(converted(small_model(), 2).data)
    (tmp_path / "w.toml").write_text(text)
    outcome = cli("fit", tmp_path / "w.toml")
    assert outcome.code == 2 and outcome.err.startswith("error: w.toml") and cause in outcome.err


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_a_file_from_windows_reads_the_same(tmp_path, encoding):
    text = (
        'targets = "RT1060"\npower.rt1060.sleep = "50 µW"\n[[models]]\nfile = "sample:kws"\nrate = "6/min"\n'
    )
    (tmp_path / "w.TOML").write_text(text, encoding, newline="\r\n")
    assert npuscope.fit(tmp_path / "w.TOML") == npuscope.fit_workload(npuscope.parse_workload(text, "w.TOML"))


def test_a_workload_with_no_folder_reads_only_what_it_is_given(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a.tflite").write_bytes(small_model().data)
    workload = npuscope.parse_workload(MODEL)
    with pytest.raises(InputError, match="file of model 1"):
        npuscope.fit_workload(workload)
    library = {"a.tflite": small_model(size=16)}
    row = npuscope.fit_workload(workload, resolve=library.get, targets="imxrt1060").targets[0]
    assert row.models[0].model.sha256 == library["a.tflite"].sha256

"""An executable that takes the place of NXP's Neutron compiler, which cannot be installed for tests."""

import json
import os
import sys

import pytest

_SCRIPT = """\
import json, pathlib, shutil, sys, time
here = pathlib.Path(__file__).parent
plan = json.loads((here / "plan.json").read_text())
if sys.argv[1:] == ["--version"]:
    sys.exit(print(f"eIQ neutron-compiler version {plan['version']}+0Xabc"))
with (here / "calls").open("a") as calls:
    print(*sys.argv[1:], file=calls)
time.sleep(plan["sleep_s"])
sys.stdout.buffer.write((here / "log").read_bytes())
output = pathlib.Path(sys.argv[sys.argv.index("--output") + 1])
if (here / "model").exists():
    shutil.copy(here / "model", output)
if "--dump-statistics-file" in sys.argv:
    output.with_name(f"{output.stem}_subgraph_007_statistics.txt").write_text("the ticks")
sys.exit(plan["status"])
"""


class StandIn:
    def __init__(self, folder, name):
        self.path = folder / name

    @property
    def calls(self):
        calls = self.path.with_name("calls")
        return calls.read_text().splitlines() if calls.exists() else []


@pytest.fixture
def install_compiler(tmp_path, monkeypatch):
    """Puts on PATH a compiler that prints `log` and writes `model`."""
    if os.name == "nt":
        pytest.skip("the stand-in is a script with a #! line")
    monkeypatch.delenv("NPUSCOPE_NEUTRON_COMPILER", raising=False)

    def install(log, model=None, *, name="neutron_compiler", version="3.2.2", status=0, sleep_s=0):
        folder = tmp_path / "tools"
        folder.mkdir()
        (folder / "log").write_bytes(log if isinstance(log, bytes) else log.encode())
        (folder / "plan.json").write_text(
            json.dumps({"version": version, "status": status, "sleep_s": sleep_s})
        )
        if model is not None:
            (folder / "model").write_bytes(model)
        (folder / name).write_text(f"#!{sys.executable} -S\n{_SCRIPT}")
        (folder / name).chmod(0o755)
        monkeypatch.setenv("PATH", f"{folder}{os.pathsep}{os.environ['PATH']}")
        return StandIn(folder, name)

    return install

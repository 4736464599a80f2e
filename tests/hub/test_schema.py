import subprocess
import sys

from tests.support.hub import quiet_hub
from tests.support.profiles import delegated, network

CONFIG = """
[parameters]
"query.a" = "{a}"
"query.b" = "{b}"

# A file of random bytes, or a target of random letters, matches the schema and must still be refused.
[checks.positive_data_acceptance]
expected-statuses = ["2xx", "400", "404", "409"]

# Each request to these starts a process, so they are fuzzed but not tried at every boundary.
[[operations]]
include-path-regex = "/(fit|advice|imports|profiles|trim|package|workload|workload/check|sample-data)$"
phases.coverage.enabled = false
"""
OPTIONS = (
    "--checks=all --seed=1 --max-examples=4 --suppress-health-check=all --request-timeout=300 --no-color"
    " --max-response-time=300"
)


def test_schemathesis_finds_no_fault(home, tmp_path):
    with quiet_hub(home, "--simulations", 0) as hub:
        a, b = hub.publish(network(5)), hub.publish(delegated().model_copy(update={"raw_log": "log"}))
        (tmp_path / "schemathesis.toml").write_text(CONFIG.format(a=a, b=b), encoding="utf-8")
        command = [
            sys.executable,
            "-m",
            "schemathesis.cli",
            "run",
            f"{hub.url}/openapi.json",
            *OPTIONS.split(),
        ]
        finished = subprocess.run(command, cwd=tmp_path, capture_output=True, encoding="utf-8")
    assert finished.returncode == 0, finished.stdout + finished.stderr

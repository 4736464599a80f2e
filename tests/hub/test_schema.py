import subprocess
import sys

from tests.support.profiles import delegated, network

# A file of random bytes, or a target of random letters, matches the schema and must still be refused.
CONFIG = """
[checks.positive_data_acceptance]
expected-statuses = ["2xx", "400", "404", "409"]
"""


def test_schemathesis_finds_no_fault(hub, tmp_path):
    hub.publish(network(5))
    hub.publish(delegated().model_copy(update={"raw_log": "log"}))
    (tmp_path / "schemathesis.toml").write_text(CONFIG, encoding="utf-8")
    command = [sys.executable, "-m", "schemathesis.cli", "run", f"{hub.url}/openapi.json", "--checks=all"]
    options = [
        "--seed=1",
        "--max-examples=5",
        "--suppress-health-check=all",
        "--request-timeout=300",
        "--no-color",
    ]
    finished = subprocess.run(command + options, cwd=tmp_path, capture_output=True, encoding="utf-8")
    assert finished.returncode == 0, finished.stdout + finished.stderr

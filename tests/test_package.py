import subprocess
import sys

import pytest

import npuscope

HEAVY = {"alembic", "dbos", "fastapi", "plotly", "scipy", "sqlalchemy", "textual", "httpx"}


@pytest.mark.parametrize("name", [name for name in npuscope.__all__ if name != "__version__"])
def test_each_public_name_loads_and_is_documented(name):
    assert getattr(npuscope, name).__doc__


def test_an_estimate_loads_no_heavy_library():
    code = "import sys, npuscope; npuscope.estimate('sample:kws', 'mcxn94x', save=False); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert "npuscope.estimators" in loaded.split()
    assert not HEAVY & set(loaded.split())

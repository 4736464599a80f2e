"""Profiles from real logs, which lack figures in more ways than built ones do."""

import contextlib

import pytest
from rich.cells import cell_len

from npuscope.api.decisions import check, diff
from npuscope.api.exporting import export
from npuscope.api.importing import import_profile
from npuscope.errors import InputError
from npuscope.reports.breakdown import Breakdown
from npuscope.reports.html.profile import profile_fragment
from npuscope.reports.tables.nodes import node_table
from npuscope.reports.terminal.profile import profile_view
from tests.support.terminal import rendered


@pytest.fixture(scope="module")
def profiles(shared):
    found = {}
    for path in sorted((shared / "logs").glob("*/*")):
        with contextlib.suppress(InputError):  # some logs are there to be refused
            found[path.name] = import_profile(path, save=False)
    assert len(found) > 30
    return found


def test_every_log_reads_in_80_columns_and_has_all_its_nodes_in_each_table(profiles):
    for name, profile in profiles.items():
        assert max(map(cell_len, rendered(profile_view(profile), 80, crop=False).splitlines())) <= 80, name
        assert export(profile, "csv").count(b"\n") >= 1 + max(1, len(profile.nodes)), name
        assert len(node_table(profile, Breakdown(profile))) == len(profile.nodes), name
        assert ("report-long" in profile_fragment(profile)) == bool(profile.nodes), name


def test_no_unknown_or_partial_total_meets_a_budget(profiles):
    partial = [run for run in profiles.values() if run.latency.ms is None or run.latency.scope == "npu_only"]
    assert {check(run, budget="1000s").verdict for run in partial} == {"inconclusive"}


def test_a_diff_of_two_logs_counts_each_layers_time_once(profiles):
    runs = [(name, run) for name, run in profiles.items() if run.nodes]
    for (name, a), (other, b) in zip(runs, runs[1:] + runs[:1], strict=True):
        listed = sum(layer.a.ms or 0 for layer in diff(a, b).layers if layer.a)
        assert listed == pytest.approx(sum(node.ms or 0 for node in a.top_nodes)), (name, other)

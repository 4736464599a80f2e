import subprocess
import sys
from types import SimpleNamespace

import pytest

from npuscope.graph.edits.trim import Parts
from npuscope.measure.pipeline.options import PipelineOptions
from npuscope.measure.pipeline.plan import Plan
from npuscope.probe import pipeline
from npuscope.probe.errors import ProbeError
from tests.support.vision import BLUE, GREEN, RED, passthrough, save_images


class EchoSession:
    """Stands in for a Neutron session, of a model that gives back its input."""

    def __init__(self, neutron_mode):
        self.neutron_mode, self.content = neutron_mode, b""

    def write(self, position, content):
        self.content = content

    def read(self, position):
        return self.content

    def __enter__(self):
        return self

    fill = invoke = __exit__ = lambda *_: None


def run_on_neutron(folder, depth, open_session):
    save_images(folder, {"0.png": RED, "1.png": GREEN, "2.png": BLUE})
    plan = Plan(Parts(passthrough((1, 1, 1, 3))), PipelineOptions(folder, depth, frames=30), None)
    params = plan.params(6) | {"keep_predictions": True}
    job = SimpleNamespace(params=params, delegate="neutron", threads=1, seed=0, path=plan.files().get)
    job.open, job.emit = open_session, lambda event: None
    return pipeline.run(job)


@pytest.mark.parametrize(("mode", "depth"), [("zero-copy", 1), ("staging", 4)])
def test_each_frame_keeps_its_own_answer_in_both_neutron_modes(tmp_path, mode, depth):
    reply = run_on_neutron(tmp_path, "auto", lambda: EchoSession(mode))
    assert reply["trials"][0]["depth"] == depth
    assert [(item, found[0]) for item, _, found in reply["predictions"]] == [(0, 0), (1, 1), (2, 2)]


def test_with_zero_copy_preprocessing_never_overlaps_inference(tmp_path):
    spans = run_on_neutron(tmp_path, "auto", lambda: EchoSession("zero-copy"))["trials"][0]["spans"]
    spans = sorted(
        (span for span in spans if span["stage"] in ("preprocess", "inference")),
        key=lambda span: span["start_ms"],
    )
    assert [span["stage"] for span in spans] == ["preprocess", "inference"] * 30


def test_a_sweep_keeps_its_trials_when_a_further_slot_will_not_open(tmp_path):
    sessions = [EchoSession("staging"), EchoSession("staging")]

    def open_session():
        if not sessions:
            raise ProbeError("out of contiguous memory")
        return sessions.pop()

    reply = run_on_neutron(tmp_path, "sweep", open_session)
    assert [trial["depth"] for trial in reply["trials"]] == [1, 2]
    assert reply["refused"] == {"depth": 3, "reason": "out of contiguous memory"}


def test_the_job_loads_without_numpy_or_pillow():
    code = "import sys, npuscope.probe.pipeline; print({'numpy', 'PIL'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"

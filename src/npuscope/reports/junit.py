"""A check as JUnit XML: a test case for each gate."""

from xml.etree import ElementTree

from npuscope.reports.text import printable
from npuscope.results.check import Check
from npuscope.results.workload import WorkloadCheck

# CI systems show a skipped test as green.
_TAGS = {"pass": "system-out", "fail": "failure", "inconclusive": "error"}


def check_junit(check: Check | WorkloadCheck) -> str:
    verdicts = [gate.verdict for gate in check.gates]
    counts = {
        "tests": str(len(verdicts)),
        "failures": str(verdicts.count("fail")),
        "errors": str(verdicts.count("inconclusive")),
        "skipped": "0",
    }
    # CI systems follow a test by these names from build to build, so the run's id stays out of them.
    if isinstance(check, WorkloadCheck):
        subject = printable(check.workload.name)
    else:
        subject = printable(" on ".join(filter(None, (check.run.model.name or "model", check.run.target))))
    root = ElementTree.Element("testsuites", counts, name="npuscope")
    suite = ElementTree.SubElement(root, "testsuite", counts, name=subject)
    for gate in check.gates:
        case = ElementTree.SubElement(suite, "testcase", name=printable(gate.name), classname=subject)
        outcome = ElementTree.SubElement(case, _TAGS[gate.verdict])
        outcome.text = printable(gate.message)
        if gate.verdict != "pass":
            outcome.attrib.update(message=outcome.text, type=gate.verdict)
    ElementTree.indent(root)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{ElementTree.tostring(root, encoding="unicode")}\n'

"""A profile's nodes as CSV, with the JSON's keys for columns. An unknown value is an empty cell."""

import csv
import io
import re

from npuscope.profile import Node, Profile
from npuscope.reports.breakdown import Breakdown
from npuscope.reports.text import printable
from npuscope.reports.wording import has_time, shapes_text, total_text

# Where a spreadsheet would start a formula. In much of Europe it also starts a cell at each semicolon.
_FORMULA = re.compile(r'(^|;)(?=[\s"]*[-=+@\uff1d\uff0b\uff0d\uff20])')


def profile_csv(profile: Profile) -> str:
    file = io.StringIO()
    writer = csv.writer(file)
    writer.writerow([*Node.model_fields, "share", "basis"])
    rows = Breakdown(profile).rows
    for row in rows:
        cells = (_cell(getattr(row.node, key)) for key in Node.model_fields)
        writer.writerow([*cells, row.share, profile.latency.basis])
    if not any(row.cost is not None for row in rows):
        total = _total(profile)
        writer.writerow([*(_cell(total.get(key)) for key in Node.model_fields), None, profile.latency.basis])
    return file.getvalue()


def _total(profile: Profile) -> dict[str, object]:
    """The run's own figures, for a file that would otherwise have none. Its name says how far they hold."""
    latency = profile.latency
    figures = {"ms": latency.ms, "cycles": latency.cycles} if has_time(profile) else {}
    name = f"Total time: {total_text(profile)}"
    return {"name": name, "op": "TOTAL", "unit": profile.engine, **figures}


def _cell(value: object) -> object:
    if isinstance(value, str):
        return _FORMULA.sub(r"\1'", printable(value))
    if isinstance(value, list):
        return shapes_text(value) if value and isinstance(value[0], list) else " ".join(map(str, value))
    return value

"""Prepares a shared table for a page."""

from collections.abc import Sequence

from npuscope.reports.html.charts import Json
from npuscope.reports.tables import Column, Table
from npuscope.reports.tables.names import shortened
from npuscope.reports.text import printable

_NAME_CHARACTERS = 28


def shown_cells(column: Column) -> list[str]:
    if column.kind != "name":
        return list(column.cells)
    short = shortened(column.cells, _NAME_CHARACTERS)
    return [short[name] for name in column.cells]


def table_data(table: Table) -> Json:
    """What report.js draws a page at a time, since a browser takes a minute over 10,000 rows."""
    return {"columns": [_column_data(column) for column in table.columns], "tags": table.tags}


def _column_data(column: Column) -> Json:
    return {
        "kind": column.kind,
        "cells": _printable(shown_cells(column)),
        "titles": _printable(column.cells) if column.kind == "name" else [],
        "notes": _printable(column.notes),
        "remarks": [[(printable(text), tone) for text, tone in row] for row in column.remarks],
        "values": [value and round(value, 9) for value in column.values],
        "tones": column.tones,
        "depths": column.depths if any(column.depths) else [],
    }


def _printable(texts: Sequence[str]) -> Sequence[str]:
    return texts if "".join(texts).isprintable() else [*map(printable, texts)]

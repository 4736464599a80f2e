"""Mark the numbers in each run's words, and index what the history is filtered by."""

import re

import sqlalchemy as sa
from alembic import op

from npuscope.store.columns import AnyText

revision = "0002"
down_revision = "0001"

_BATCH_ROWS = 5000
_NUMBERS = re.compile(r"(?<![0-9a-z.])[0-9]+(?![0-9a-z]|\.[0-9])|(?<![^\W\d_])[^\W\d_]+[0-9]+")


def upgrade() -> None:
    connection = op.get_bind()
    runs = sa.table("npuscope_runs", sa.column("id", AnyText), sa.column("search", AnyText))
    update = runs.update().where(runs.c.id == sa.bindparam("run")).values(search=sa.bindparam("text"))
    batch, last = runs.select().order_by(runs.c.id).limit(_BATCH_ROWS), ""
    while found := connection.execute(batch.where(runs.c.id > last)).all():
        connection.execute(update, [{"run": row.id, "text": _marked(row.search)} for row in found])
        last = found[-1].id

    op.drop_index("npuscope_runs_model", "npuscope_runs")
    op.create_index("npuscope_runs_model", "npuscope_runs", ["model_sha256", "status", "created", "id"])
    if connection.dialect.name == "sqlite":
        columns = ["created", "id", "status", "type", "target", "search"]
        op.create_index("npuscope_runs_filters", "npuscope_runs", columns)


def _marked(search: str) -> str:
    """The first line was the id."""
    text = " ".join(search.partition("\n")[2].split())
    return "\t".join([text, *_NUMBERS.findall(text), ""])

"""The tables. A change here needs a new file in migrations/versions, and a new `rows.REVISION`.

Every name has our prefix, since DBOS keeps its own tables in the same SQLite file.
"""

import sqlalchemy as sa

from npuscope.store.columns import AnyText, Instant

metadata = sa.MetaData()

runs = sa.Table(
    "npuscope_runs",
    metadata,
    sa.Column("id", AnyText, primary_key=True),
    sa.Column("created", Instant, nullable=False),
    sa.Column("name", AnyText),
    sa.Column("type", AnyText, nullable=False),
    sa.Column("target", AnyText),
    sa.Column("model_sha256", AnyText),
    sa.Column("status", AnyText, nullable=False),
    sa.Column("error", AnyText),
    # The rest of a history row, as JSON, so that a new figure needs no migration.
    sa.Column("summary", AnyText, nullable=False),
    # From `rows.search_text`.
    sa.Column("search", AnyText, nullable=False),
    # The remaining columns are those of a job on the hub.
    sa.Column("request", AnyText),
    sa.Column("worker", AnyText),
    sa.Column("attempt", sa.Integer, nullable=False, server_default="0"),
    sa.Column("step", AnyText),
    sa.Index("npuscope_runs_created", "created", "id"),
    sa.Index("npuscope_runs_status", "status"),
    sa.Index("npuscope_runs_model", "model_sha256", "status", "created", "id"),
    # A search reads this and not the wide rows. PostgreSQL cannot index long text, and scans quickly.
    sa.Index("npuscope_runs_filters", "created", "id", "status", "type", "target", "search").ddl_if("sqlite"),
)

models = sa.Table(
    "npuscope_models",
    metadata,
    sa.Column("id", AnyText, primary_key=True),
    sa.Column("created", Instant, nullable=False),
    sa.Column("name", AnyText, nullable=False),
    sa.Column("sha256", AnyText, nullable=False),
    sa.Column("size_bytes", sa.BigInteger, nullable=False),
    # A model that was only kept with a run goes with its last run.
    sa.Column("uploaded", sa.Boolean, nullable=False),
)

blobs = sa.Table(
    "npuscope_blobs",
    metadata,
    sa.Column("kind", AnyText, primary_key=True),
    sa.Column("owner", AnyText, primary_key=True),
    sa.Column("part", sa.Integer, primary_key=True),
    sa.Column("data", sa.LargeBinary, nullable=False),
)

tokens = sa.Table(
    "npuscope_tokens",
    metadata,
    sa.Column("id", AnyText, primary_key=True),
    sa.Column("created", Instant, nullable=False),
    sa.Column("name", AnyText),
    sa.Column("sha256", AnyText, nullable=False, unique=True),
)

workers = sa.Table(
    "npuscope_workers",
    metadata,
    sa.Column("name", AnyText, primary_key=True),
    sa.Column("process", AnyText, nullable=False),
    sa.Column("seen", Instant, nullable=False),
)

boards = sa.Table(
    "npuscope_boards",
    metadata,
    sa.Column("worker", AnyText, primary_key=True),
    sa.Column("name", AnyText, primary_key=True),
    sa.Column("description", AnyText, nullable=False),
)

# The primary key is what keeps a board to one job at a time.
leases = sa.Table(
    "npuscope_leases",
    metadata,
    sa.Column("board", AnyText, primary_key=True),
    sa.Column("run_id", AnyText, nullable=False, unique=True),
    sa.Column("worker", AnyText, nullable=False),
)

"""Column types that behave alike on SQLite and PostgreSQL."""

from datetime import datetime

import sqlalchemy as sa

from npuscope.store import rows


class AnyText(sa.TypeDecorator[str]):
    """Text that may hold NUL, which PostgreSQL refuses, or a lone surrogate, which UTF-8 does."""

    impl = sa.Text
    cache_ok = True

    def process_bind_param(self, value: str | None, dialect: sa.Dialect) -> str | None:
        return value and rows.escaped(value)

    def process_result_value(self, value: str | None, dialect: sa.Dialect) -> str | None:
        return value and rows.unescaped(value)


class Instant(sa.TypeDecorator[datetime]):
    """A time in UTC, as microseconds since 1970. SQLite's own type forgets the zone."""

    impl = sa.BigInteger
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: sa.Dialect) -> int | None:
        return None if value is None else rows.microseconds(value)

    def process_result_value(self, value: int | None, dialect: sa.Dialect) -> datetime | None:
        return None if value is None else rows.instant(value)

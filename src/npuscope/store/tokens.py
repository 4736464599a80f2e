"""Access tokens. Only a hash is stored; a token is random enough to need no salt or stretching."""

import hashlib
import secrets
from datetime import UTC, datetime

import sqlalchemy as sa

from npuscope.profile import new_id
from npuscope.results.hub import Token
from npuscope.store import full_disk
from npuscope.store.database import Database
from npuscope.store.schema import tokens


def create(database: Database, name: str | None) -> Token:
    secret = "nps_" + secrets.token_urlsafe(32)
    token = Token(id=new_id(), name=name, created=datetime.now(UTC), token=secret)
    with database.write() as connection:
        connection.execute(
            tokens.insert().values(**token.model_dump(exclude={"token"}), sha256=_hash(secret))
        )
    return token


def oldest_first(database: Database) -> list[Token]:
    with database.read() as connection:
        rows = connection.execute(tokens.select().order_by(tokens.c.created))
        return [Token(id=row.id, name=row.name, created=row.created) for row in rows]


def is_valid(database: Database, secret: str) -> bool:
    if not secret:
        return False
    with database.read() as connection:
        return connection.scalar(sa.select(tokens.c.id).where(tokens.c.sha256 == _hash(secret))) is not None


def delete(database: Database, token_id: str) -> None:
    query = tokens.delete().where(tokens.c.id == token_id)
    full_disk.delete(database, lambda connection: connection.execute(query))


def _hash(secret: str) -> str:
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()

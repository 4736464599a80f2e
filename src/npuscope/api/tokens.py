"""The tokens that let people and scripts into a hub."""

from npuscope.errors import InputError, NotFoundError
from npuscope.results.hub import Token, TokenList
from npuscope.store import tokens
from npuscope.store.database import open_database


def create_token(name: str | None = None) -> Token:
    """A new token. Its secret is in the result, and can never be read again."""
    name = name.encode(errors="replace").decode() if name else None
    if name and any(token.name == name for token in list_tokens().tokens):
        raise InputError(f"A token is already called {name!r}. Choose another name, or revoke that one.")
    return tokens.create(open_database(), name)


def list_tokens() -> TokenList:
    """The tokens of this host's hub, oldest first, without their secrets."""
    return TokenList(tokens=tokens.oldest_first(open_database()))


def revoke_token(token: str) -> Token:
    """Revoke the token with this id or name. A running hub refuses it from then on."""
    for known in list_tokens().tokens:
        if token in (known.id, known.name):
            tokens.delete(open_database(), known.id)
            return known
    raise NotFoundError("No token has that id or name. See 'npuscope token list'.")

"""Access tokens. Secrets are made outside the core, and only their digests come in."""

import hashlib

from earmark.core.actions.turn import Turn
from earmark.core.model import Token
from earmark.core.wire.tokens import TokenSpec
from earmark.errors import Conflict, InvalidInput, NotFound


def digest_of(secret: str) -> str:
    """A secret has 256 random bits, so a fast hash is enough."""
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


def add_token(turn: Turn, spec: TokenSpec, secret: str) -> Token:
    if (spec.role == "host") != (spec.host is not None):
        raise InvalidInput("host: A token has a host if its role is `host`, and not otherwise.", field="host")
    if any(token.name == spec.name for token in turn.fleet.tokens.values()):
        raise Conflict(
            f"A token named {spec.name!r} exists. Revoke it, or choose another name.", code="token_exists"
        )
    token = Token(digest_of(secret), spec.name, spec.role, spec.host, turn.now)
    turn.fleet.put(token)
    return token


def revoke_token(turn: Turn, name: str) -> None:
    token = next((token for token in turn.fleet.tokens.values() if token.name == name), None)
    if token is None:
        raise NotFound(f"There is no token {name!r}.")
    turn.fleet.remove(token)

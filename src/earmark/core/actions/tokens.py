"""Access tokens. Secrets are made outside the core, and only their digests come in."""

import hashlib

from earmark import limits
from earmark.core.actions.turn import Turn
from earmark.core.model import Token
from earmark.core.wire.tokens import TokenSpec
from earmark.errors import Conflict, NotFound, Unauthorized, invalid_field


def digest_of(secret: str) -> str:
    """A secret has 256 random bits, so a fast hash is enough."""
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


def add_token(turn: Turn, spec: TokenSpec, secret: str) -> Token:
    if (spec.role == "host") != (spec.host is not None):
        raise invalid_field("host", "A token has a host if its role is `host`, and not otherwise.")
    if (spec.role == "member") != (spec.project is not None):
        raise invalid_field("project", "A token has a project if its role is `member`, and not otherwise.")
    expires_at = _expiry(spec, turn.now)
    if any(token.name == spec.name for token in turn.fleet.tokens.values()):
        raise Conflict(
            f"A token named {spec.name!r} exists. Revoke it, or choose another name.", code="token_exists"
        )
    token = Token(digest_of(secret), spec.name, spec.role, spec.host, turn.now, spec.project, expires_at)
    turn.fleet.put(token)
    return token


def _expiry(spec: TokenSpec, now: float) -> float | None:
    assert not isinstance(spec.expires_at, str)
    if spec.expires_at is None:
        ttl = spec.ttl or (limits.MEMBER_TOKEN_SECONDS if spec.role == "member" else None)
        return None if ttl is None else now + ttl
    if spec.ttl is not None:
        raise invalid_field("expires_at", "Give this or `ttl`, and not both.")
    if not now < spec.expires_at <= now + limits.TOKEN_SECONDS:
        raise invalid_field("expires_at", "Expected a time within the next ten years.")
    return spec.expires_at


def live(token: Token | None, now: float) -> Token:
    if token is None:
        raise Unauthorized("The token is not known, or has been revoked.")
    if token.expires_at is not None and token.expires_at <= now:
        raise Unauthorized("The token has expired.")
    return token


def revoke_token(turn: Turn, name: str) -> None:
    token = next((token for token in turn.fleet.tokens.values() if token.name == name), None)
    if token is None:
        raise NotFound(f"There is no token {name!r}.")
    turn.fleet.remove(token)

"""Handlers for tokens."""

import secrets

from msgspec import convert
from msgspec.structs import asdict, replace

from earmark.api.service.dispatch import Call, handles
from earmark.api.service.moments import seconds_of
from earmark.core.actions import Turn, tokens
from earmark.core.model import Token
from earmark.core.wire import tokens as wire
from earmark.core.wire.tokens import NewToken, OperatorToken, TokenList, TokenSpec, TokenView
from earmark.ledger import Ledger

SECRET_PREFIX = "emk_"


def new_secret() -> str:
    return SECRET_PREFIX + secrets.token_urlsafe(32)


def _view(token: Token) -> TokenView:
    return convert(token, TokenView, from_attributes=True)


@handles(wire.CREATE_TOKEN)
async def create_token(ledger: Ledger, call: Call[TokenSpec]) -> NewToken:
    """It leaves no receipt, which would store the secret. A retry is told that the name is taken."""
    spec = replace(call.body, expires_at=seconds_of("expires_at", call.body.expires_at))
    secret = new_secret()
    token = await ledger.submit(lambda turn: tokens.add_token(turn, spec, secret), call.actor)
    return NewToken(**asdict(_view(token)), secret=secret)


@handles(wire.LIST_TOKENS)
def list_tokens(turn: Turn, call: Call) -> TokenList:
    known = sorted(turn.fleet.tokens.values(), key=lambda token: token.name)
    return TokenList(
        tokens=[OperatorToken(**asdict(_view(token))) for token in known if token.role != "member"],
        members=[_view(token) for token in known if token.role == "member"],
    )


@handles(wire.REVOKE_TOKEN)
def revoke_token(turn: Turn, call: Call) -> None:
    tokens.revoke_token(turn, call.name)

"""Access tokens on the wire."""

from typing import Annotated, Literal

from msgspec import Meta

from earmark import limits
from earmark.core.model import Role
from earmark.core.wire.fields import Body, Name, View
from earmark.core.wire.queue import Moment
from earmark.core.wire.route import ADMIN, Route


class TokenSpec(Body, kw_only=True):
    """The role `host` needs `host`, the name of the one host that the token acts for.

    The role `member` needs `project`. A token ends after `ttl` seconds, or at `expires_at` in seconds since
    1970 or RFC 3339. With neither, a member's lasts 90 days, and any other until it is revoked.
    """

    name: Name
    role: Role
    host: Name | None = None
    project: Name | None = None
    ttl: Annotated[float, Meta(gt=0, le=limits.TOKEN_SECONDS)] | None = None
    expires_at: Moment | None = None


class TokenView(View, kw_only=True):
    name: str
    role: Role
    host: str | None
    created_at: float
    project: str | None = None
    expires_at: float | None = None


class NewToken(TokenView, kw_only=True):
    """The only time that the secret is shown."""

    secret: str


class OperatorToken(TokenView, kw_only=True):
    role: Literal["admin", "reader", "host", "service"]


class TokenList(View, kw_only=True):
    """Members' tokens are listed apart, as clients that do not know that role refuse a list that has it."""

    tokens: list[OperatorToken]
    members: list[TokenView] = []


LIST_TOKENS = Route("GET", "/v1/tokens", "List tokens", ADMIN, TokenList)
CREATE_TOKEN = Route("POST", "/v1/tokens", "Make a token", ADMIN, NewToken, body=TokenSpec, statuses=(201,))
REVOKE_TOKEN = Route("DELETE", "/v1/tokens/{name}", "Revoke a token", ADMIN, type(None), statuses=(204,))

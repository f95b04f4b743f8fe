"""Access tokens on the wire."""

from earmark.core.model import Role
from earmark.core.wire.fields import Body, Name, View
from earmark.core.wire.route import ADMIN, Route


class TokenSpec(Body, kw_only=True):
    """The role `host` needs `host`, the name of the one host that the token acts for."""

    name: Name
    role: Role
    host: Name | None = None


class TokenView(View, kw_only=True):
    name: str
    role: Role
    host: str | None
    created_at: float


class NewToken(TokenView, kw_only=True):
    """The only time that the secret is shown."""

    secret: str


class TokenList(View, kw_only=True):
    tokens: list[TokenView]


LIST_TOKENS = Route("GET", "/v1/tokens", "List tokens", ADMIN, TokenList)
CREATE_TOKEN = Route("POST", "/v1/tokens", "Make a token", ADMIN, NewToken, body=TokenSpec, statuses=(201,))
REVOKE_TOKEN = Route("DELETE", "/v1/tokens/{name}", "Revoke a token", ADMIN, type(None), statuses=(204,))

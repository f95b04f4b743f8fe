"""Who is calling."""

from typing import NamedTuple, Protocol

from earmark.api.http import Headers
from earmark.core.actions import SYSTEM
from earmark.core.actions.tokens import digest_of, live
from earmark.core.model import Principal, Role
from earmark.core.wire.decoding import is_name
from earmark.errors import Unauthorized
from earmark.ledger import Ledger


class Identity(NamedTuple):
    """`principal` is the caller to the native API, and None if it has no role there.

    The rest is what OpenStack's policy rules look at.
    """

    principal: Principal | None
    user: str
    roles: tuple[str, ...]
    project: str | None = None
    system_scope: str | None = None
    domain: str | None = None
    # Keystone's other facts about the caller, by the names that policy files use.
    details: tuple[tuple[str, object], ...] = ()


class Authenticator(Protocol):
    async def identify(self, headers: Headers) -> Identity:
        """Raises Unauthorized, or Unavailable if it cannot tell."""


def secret_in(headers: Headers) -> str:
    scheme, _, bearer = headers.get(b"authorization", b"").partition(b" ")
    secret = headers.get(b"x-auth-token") or (bearer.strip() if scheme.lower() == b"bearer" else b"")
    if not secret:
        raise Unauthorized("Send a token in X-Auth-Token, or as Authorization: Bearer.")
    return secret.decode("latin-1")


def native_role(roles: tuple[str, ...]) -> Role | None:
    """Every project member is a `reader` in OpenStack, so that role does not open the fleet to view."""
    known: tuple[Role, ...] = ("admin", "service", "member")
    return next((role for role in known if role in roles), None)


def vouched_for(name: str, role: Role | None, project: str | None) -> Principal | None:
    """A caller that OpenStack vouches for. It is a member only of the project that its token is scoped to."""
    if role == "member":
        return Principal(name, role, project=project) if project and is_name(project) else None
    return Principal(name, role) if role else None


class TokenAuthenticator:
    """Earmark's own tokens. The ledger looks each up again at the call's turn, so revoking is immediate."""

    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger

    async def identify(self, headers: Headers) -> Identity:
        digest = digest_of(secret_in(headers))
        token = self._ledger.fleet.tokens.get(digest)
        if token is None:
            # Another replica may have just made it.
            token = await self._ledger.submit(lambda turn: turn.fleet.tokens.get(digest), SYSTEM)
        token = live(token, self._ledger.around.now())
        principal = Principal(token.name, token.role, token.host, digest, token.project)
        return Identity(principal, token.name, (token.role,))


class TrustingAuthenticator:
    """Placement's noauth2: the token is USER or USER:PROJECT, and X-Roles and X-Project-Id are believed."""

    async def identify(self, headers: Headers) -> Identity:
        user, _, project = secret_in(headers).partition(":")
        if b"x-roles" in headers:
            roles = tuple(role.strip() for role in headers[b"x-roles"].decode("latin-1").split(","))
        else:
            roles = ("admin",) if user == "admin" else ()
        role = native_role(roles)
        system = headers.get(b"openstack-system-scope", b"").decode("latin-1") or None
        scope = headers.get(b"x-project-id", b"").decode("latin-1") or (None if system else project or user)
        return Identity(vouched_for(user, role, scope), user, roles, scope, system)

"""Who may look: whoever may read the whole fleet through the native API, and at its own part a member."""

from starlette.types import Scope

from earmark.api.auth import Authenticator
from earmark.api.http import WrongMethod, headers_of
from earmark.core.model import Principal
from earmark.core.wire.route import READERS
from earmark.errors import Forbidden


def check_method(scope: Scope) -> None:
    if scope["method"] not in ("GET", "HEAD"):
        raise WrongMethod("This path takes GET.", ("GET", "HEAD"))


async def reader(authenticator: Authenticator, scope: Scope, *, or_member: bool = False) -> Principal:
    identity = await authenticator.identify(headers_of(scope))
    scope["caller"] = identity.user
    roles = READERS | {"member"} if or_member else READERS
    if identity.principal is None or identity.principal.role not in roles:
        raise Forbidden(f"{identity.user} may not read the whole fleet.")
    return identity.principal

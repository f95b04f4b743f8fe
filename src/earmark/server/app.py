"""Which face serves which path."""

from collections.abc import Awaitable

from starlette.types import ASGIApp, Receive, Scope, Send

import earmark.openstack.handlers  # noqa: F401
from earmark.api.http import respond, respond_problem
from earmark.api.native import NativeApi
from earmark.api.web import Metrics, Page
from earmark.core.actions import SYSTEM
from earmark.errors import Unavailable
from earmark.ledger import Ledger
from earmark.openstack.placement.app import PlacementApi
from earmark.server.access import access_for, with_middleware
from earmark.server.observing import observed
from earmark.server.options import Options


def build_app(ledger: Ledger, options: Options, public_port: int | None = None) -> ASGIApp:
    """On `public_port`, if there is one, only the Placement API and the health check are served."""
    access = access_for(ledger, options)
    authenticator = access.authenticator

    async def health(scope: Scope, receive: Receive, send: Send) -> None:
        try:
            await ledger.submit(lambda turn: None, SYSTEM)
        except Unavailable:
            await respond_problem(send, Unavailable("The database does not answer."))
        else:
            await respond(send, 200, b'{"status":"ok"}')

    elsewhere = PlacementApi(ledger, authenticator, access.policy, options.conf.settings)

    metrics = Metrics(ledger, authenticator)

    # By the first step of the path.
    faces: dict[str, ASGIApp] = {
        "v1": NativeApi(ledger, authenticator),
        "healthz": health,
        "metrics": metrics,
        "ui": Page(ledger, authenticator),
    }

    public_faces: dict[str, ASGIApp] = {"healthz": health}

    def app(scope: Scope, receive: Receive, send: Send) -> Awaitable[None]:
        served = public_faces if public_port and scope["server"][1] == public_port else faces
        return served.get(scope["path"][1:].partition("/")[0], elsewhere)(scope, receive, send)

    return with_middleware(observed(app, metrics, faces, options.log_requests), access, options)

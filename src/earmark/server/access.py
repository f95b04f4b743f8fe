"""Who is let in and what they may do, as the options say."""

from typing import NamedTuple

from starlette.types import ASGIApp

from earmark.api.auth import Authenticator, TokenAuthenticator, TrustingAuthenticator
from earmark.ledger import Ledger
from earmark.openstack.placement.policy import DefaultPolicy, Policy
from earmark.server import middleware
from earmark.server.options import Options


class Access(NamedTuple):
    authenticator: Authenticator
    policy: Policy


def access_for(ledger: Ledger, options: Options) -> Access:
    own = TrustingAuthenticator() if options.auth == "noauth2" else TokenAuthenticator(ledger)
    if options.conf.oslo is None:
        return Access(own, DefaultPolicy())
    # These need the `openstack` extra, without which there is no configuration.
    from earmark.openstack.placement.policy_files import FilePolicy

    policy = FilePolicy(options.conf.oslo)
    if options.auth != "keystone":
        return Access(own, policy)
    from earmark.openstack.keystone import KeystoneAuthenticator

    return Access(KeystoneAuthenticator(ledger, options.conf.oslo, policy.native_role), policy)


def with_middleware(app: ASGIApp, access: Access, options: Options) -> ASGIApp:
    """From the inside out."""
    if around := getattr(access.authenticator, "around", None):
        app = around(app)
    if options.conf.cors.allowed_origin:
        app = middleware.with_cors(app, options.conf.cors)
    if prefix := options.url_prefix.rstrip("/"):
        app = middleware.under_prefix(app, prefix)
    if options.proxy_headers or options.conf.proxy_headers:
        app = middleware.behind_proxy(app)
    return middleware.with_request_ids(app)

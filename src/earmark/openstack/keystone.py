"""Keystone's tokens, checked by keystonemiddleware in threads and remembered here."""

import asyncio
import logging
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import webob
from keystoneauth1 import access, loading
from keystoneauth1 import exceptions as keystone_errors
from keystonemiddleware import auth_token
from oslo_config import cfg
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from earmark.api.auth import Identity, TokenAuthenticator, secret_in, vouched_for
from earmark.api.http import Headers
from earmark.api.service.tokens import SECRET_PREFIX
from earmark.core.actions.tokens import digest_of
from earmark.core.model import Role
from earmark.errors import InvalidInput, Unauthorized, Unavailable
from earmark.ledger import Ledger

_log = logging.getLogger("earmark.keystone")
_THREADS = 8
_WAITING_TOKENS = 1000
_CACHED_TOKENS = 20_000
_TIMEOUT_SECONDS = 10
_CACHE = "earmark.no_cache"
# No client can send these names, as a colon ends a header's name.
_METHOD = b":method"
_PATH = b":path"
_REFUSAL = "Keystone does not accept this token for this call. It may have expired, or have been revoked."


class _Question(NamedTuple):
    token: str
    service_token: str
    method: str
    path: str


class _Verdict(NamedTuple):
    """A `restricted` token has access rules, so the verdict holds for one method and path."""

    identity: Identity
    name: str
    until: float
    restricted: bool


class _NoCache:
    """keystonemiddleware's cache would be consulted in a thread, and would add its staleness to ours."""

    def get(self, key: str) -> None:
        return None

    def set(self, key: str, value: object, time: int = 0) -> None:
        pass


class KeystoneAuthenticator:
    """Earmark's own tokens work as well, and never reach Keystone."""

    def __init__(
        self, ledger: Ledger, conf: cfg.ConfigOpts, role_of: Callable[[Identity], Role | None]
    ) -> None:
        self._ledger = ledger
        self._own = TokenAuthenticator(ledger)
        self._role_of = role_of
        self._protocol, self._address = _protocol_for(conf)
        self._cache_seconds = conf.keystone_authtoken.token_cache_time
        self._threads = ThreadPoolExecutor(_THREADS, "earmark-keystone")
        self._verdicts: dict[object, _Verdict] = {}
        self._waiting: dict[_Question, asyncio.Future[_Verdict]] = {}

    async def identify(self, headers: Headers) -> Identity:
        secret = secret_in(headers)
        if secret.startswith(SECRET_PREFIX) or digest_of(secret) in self._ledger.fleet.tokens:
            return await self._own.identify(headers)
        fields = (headers.get(name, b"").decode("latin-1") for name in (b"x-service-token", _METHOD, _PATH))
        question = _Question(secret, *fields)
        verdict = self._verdicts.get(question[:2]) or self._verdicts.get(question)
        if verdict is None or verdict.until <= time.time():
            verdict = await self._ask(question)
        role = self._role_of(verdict.identity)
        return verdict.identity._replace(principal=vouched_for(verdict.name, role, verdict.identity.project))

    def around(self, app: ASGIApp) -> ASGIApp:
        """Tell `identify` the method and path, for access rules, and tell refused clients where to log in."""
        challenge = (b"www-authenticate", f'Keystone uri="{self._address}"'.encode())

        async def wrapped(scope: Scope, receive: Receive, send: Send) -> None:
            async def challenging(message: Message) -> None:
                if message.get("status") == Unauthorized.status:
                    others = (field for field in message["headers"] if field[0] != challenge[0])
                    message["headers"] = [*others, challenge]
                await send(message)

            path = (scope.get("root_path", "") + scope["path"]).encode(errors="replace")
            scope["headers"] = [*scope["headers"], (_METHOD, scope["method"].encode()), (_PATH, path)]
            await app(scope, receive, challenging)

        return wrapped

    async def _ask(self, question: _Question) -> _Verdict:
        """Callers with one question share one call to Keystone, which none of them can cancel."""
        if not all(token.isascii() and token.isprintable() for token in question[:2]):
            raise Unauthorized(_REFUSAL)
        future = self._waiting.get(question)
        if future is None:
            if len(self._waiting) >= _WAITING_TOKENS:
                raise Unavailable(f"{_WAITING_TOKENS} tokens are waiting for Keystone.", code="overloaded")
            loop = asyncio.get_running_loop()
            future = self._waiting[question] = loop.run_in_executor(self._threads, self._validate, question)
            future.add_done_callback(lambda done: self._remember(question, done))
        return await asyncio.shield(future)

    def _remember(self, question: _Question, done: asyncio.Future[_Verdict]) -> None:
        del self._waiting[question]
        if not done.cancelled() and done.exception() is None:
            if len(self._verdicts) >= _CACHED_TOKENS:
                del self._verdicts[next(iter(self._verdicts))]
            verdict = done.result()
            self._verdicts[question if verdict.restricted else question[:2]] = verdict

    def _validate(self, question: _Question) -> _Verdict:
        environ = {_CACHE: _NoCache(), "PATH_INFO": question.path}
        request = webob.Request.blank("/", environ, method=question.method)
        request.headers["X-Auth-Token"] = question.token
        if question.service_token:
            request.headers["X-Service-Token"] = question.service_token
        try:
            status = request.get_response(self._protocol).status_int
        except keystone_errors.ClientException as error:
            _log.error("Keystone failed: %s", error)
            status = Unavailable.status
        if status == Unauthorized.status:
            raise Unauthorized(_REFUSAL)
        if status != 204:
            raise Unavailable("Keystone does not answer, so the token cannot be checked.")
        return self._verdict(request.environ)

    def _verdict(self, environ: dict[str, Any]) -> _Verdict:
        user: Any = access.create(body=environ["keystone.token_info"])
        token = environ["keystone.token_info"]["token"]
        service = environ["keystone.token_auth"].service
        details: dict[str, object] = {
            "user_domain_id": user.user_domain_id,
            "project_domain_id": user.project_domain_id,
            "is_admin_project": user.is_admin_project,
        }
        if service is not None:
            details |= {
                "service_user_id": service.user_id,
                "service_user_domain_id": service.user_domain_id,
                "service_project_id": service.project_id,
                "service_project_domain_id": service.project_domain_id,
                "service_roles": tuple(service.role_names),
            }
        identity = Identity(
            None,
            user.user_id,
            tuple(user.role_names),
            user.project_id,
            "all" if user.system_scoped else None,
            user.domain_id,
            tuple(details.items()),
        )
        restricted = (token.get("application_credential") or {}).get("access_rules") is not None
        # A service token waives expiry and access rules, so what it let in is asked about each time.
        seconds = 0 if restricted and service is not None else self._cache_seconds
        expiries = (each.expires.timestamp() for each in (user, service) if each is not None)
        until = min(time.time() + seconds, *expiries)
        return _Verdict(identity, f"{user.username}@{user.user_domain_name}", until, restricted)


def _protocol_for(conf: cfg.ConfigOpts) -> tuple[Any, str]:
    """The middleware, and the address at which clients log in."""

    def let_in(environ: object, start_response: Callable[..., object]) -> list[bytes]:
        start_response("204 No Content", [])
        return []

    for group, options in auth_token.list_opts():
        conf.register_opts(options, group=group)
    try:
        given = conf.keystone_authtoken
        section = given.auth_section or "keystone_authtoken"
        conf.register_opts(loading.get_auth_common_conf_options(), group=section)
        if not (plugin := conf[section].auth_type):
            raise InvalidInput(
                f"Keystone needs auth_type, auth_url and a service user in [{section}] of --config-file."
            )
        conf.register_opts(loading.get_auth_plugin_conf_options(plugin), group=section)
        # Left unset, the address would be asked of Keystone at each refusal.
        address = given.www_authenticate_uri or conf[section].get("auth_url") or "unknown"
        overrides = {
            "oslo_config_config": conf,
            "www_authenticate_uri": address,
            "cache": _CACHE,
            "use_oslo_cache": False,
            "cache_security_strategy": "None",
            "memcache_tls_enabled": False,
            "delay_auth_decision": False,
            "http_connect_timeout": given.http_connect_timeout or _TIMEOUT_SECONDS,
            "service_type": given.service_type or "placement",
        }
        protocol = auth_token.AuthProtocol(let_in, overrides)
    except (cfg.Error, keystone_errors.ClientException) as error:
        raise InvalidInput(f"[keystone_authtoken]: {error}") from None
    return protocol, address

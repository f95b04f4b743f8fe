"""Starting and stopping the server."""

import gc
import logging
import socket
import ssl
import sys
from contextlib import ExitStack

import uvicorn

from earmark.api.service.agents import watch_for_silence
from earmark.core.actions import SYSTEM, Turn
from earmark.errors import Conflict, InvalidInput
from earmark.ledger import Ledger, Settings
from earmark.ledger.store import Store
from earmark.ledger.store.archive import Retention
from earmark.ledger.store.backends.address import address_of
from earmark.openstack.placement import candidates
from earmark.openstack.transfer.empty_start import check_nothing_awaits_import, has_placement_data
from earmark.server.app import build_app
from earmark.server.collector import keep_collections_short
from earmark.server.first_token import default_token_file, ensure_first_token
from earmark.server.logs import start_logging
from earmark.server.options import Options
from earmark.server.protocol import Http

_log = logging.getLogger("earmark.server")
_BACKLOG = 4096
_SHUTDOWN_SECONDS = 20
# Longer than clients and proxies keep an idle connection, so that they are the ones to close it.
_KEEP_ALIVE_SECONDS = 120
# The store's thread gives up the interpreter at each statement, and should not wait 5 ms to get it back.
_SWITCH_SECONDS = 0.0001


class _Server(uvicorn.Server):
    """Opens the ledger before the first request, and closes it after the last."""

    def __init__(
        self, ledger: Ledger, options: Options, public_port: int | None, checks_for_import: bool
    ) -> None:
        config = uvicorn.Config(
            build_app(ledger, options, public_port),
            interface="asgi3",
            http=Http,
            lifespan="off",
            ws="none",
            log_config=None,
            access_log=False,
            server_header=False,
            proxy_headers=False,
            backlog=_BACKLOG,
            timeout_keep_alive=_KEEP_ALIVE_SECONDS,
            timeout_graceful_shutdown=_SHUTDOWN_SECONDS,
            ssl_certfile=options.tls_cert,
            ssl_keyfile=options.tls_key,
        )
        try:
            config.load()
        except (OSError, ssl.SSLError) as error:
            raise InvalidInput(
                f"Cannot use the TLS certificate {options.tls_cert} and its key: {error}"
            ) from None
        super().__init__(config)
        self._ledger = ledger
        self._options = options
        self._checks_for_import = checks_for_import

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        ledger = self._ledger
        options = self._options
        gc.disable()
        await ledger.start()
        candidates.warm_up(ledger.index)
        if self._checks_for_import and not await ledger.submit(_has_placement_data, SYSTEM):
            try:
                _refuse_to_hide_a_cloud(options)
            except Conflict:
                await ledger.close()
                raise
        watch_for_silence(ledger)
        keep_collections_short(ledger)
        if options.auth == "token" or (options.auth == "keystone" and options.token_file):
            await ensure_first_token(ledger, options.token_file or default_token_file(ledger))
        await super().startup(sockets)
        for listener, purpose in zip(sockets or (), ("", " for /v1, /ui and /metrics"), strict=False):
            host, port = listener.getsockname()[:2]
            scheme = "https" if options.tls_cert else "http"
            _log.info("Listening on %s://%s%s", scheme, _spelled(host, port), purpose)

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        self._ledger.watch.close()
        await super().shutdown(sockets)
        await self._ledger.close()


def serve(options: Options) -> None:
    """Run until SIGINT or SIGTERM."""
    options.check()
    start_logging(options)
    for warning in options.conf.warnings:
        _log.warning("%s", warning)
    sys.setswitchinterval(_SWITCH_SECONDS)
    with ExitStack() as stack:
        listeners = [stack.enter_context(_listener(*address)) for address in options.addresses]
        guarded = options.conf.database is not None and not options.allow_empty
        is_new = guarded and not Store.exists(options.database)
        if is_new:  # Before any table is made, so that a refusal leaves nothing behind.
            _refuse_to_hide_a_cloud(options)
        store = Store.open(options.database)
        _log.info("Serving the database %s", store.backend.address)
        for risk in store.risks():
            _log.warning("%s", risk)
        keep = Retention(
            receipt_seconds=options.keep_retries_hours * 3600,
            history_seconds=options.keep_history_days * 86400,
            usage_seconds=options.keep_usage_days * 86400,
        )
        ledger = Ledger(store, Settings(options.expiry_grace_seconds, keep, warms_up=True))
        public_port = listeners[0].getsockname()[1] if options.native_listen else None
        _Server(ledger, options, public_port, guarded and not is_new).run(listeners)


def _has_placement_data(turn: Turn) -> bool:
    return has_placement_data(turn.fleet)


def _refuse_to_hide_a_cloud(options: Options) -> None:
    assert options.conf.database is not None
    if warning := check_nothing_awaits_import(options.conf.database, str(address_of(options.database))):
        _log.warning("%s", warning)


def _spelled(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def _listener(host: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        return socket.create_server((host, port), family=family, backlog=_BACKLOG)
    except OSError as error:
        raise InvalidInput(f"Cannot listen on {_spelled(host, port)}: {error.strerror or error}") from None

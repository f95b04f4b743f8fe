"""Starting and stopping the server."""

import gc
import logging
import socket
import ssl
import sys

import uvicorn

from earmark.api.service.agents import watch_for_silence
from earmark.errors import InvalidInput
from earmark.ledger import Ledger, Settings
from earmark.ledger.store import Store
from earmark.ledger.store.archive import Retention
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

    def __init__(self, ledger: Ledger, options: Options) -> None:
        config = uvicorn.Config(
            build_app(ledger, options),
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

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        ledger = self._ledger
        options = self._options
        gc.disable()
        await ledger.start()
        watch_for_silence(ledger)
        keep_collections_short(ledger)
        if options.auth == "token" or (options.auth == "keystone" and options.token_file):
            await ensure_first_token(ledger, options.token_file or default_token_file(ledger))
        await super().startup(sockets)
        for listener in sockets or ():
            host, port = listener.getsockname()[:2]
            scheme = "https" if options.tls_cert else "http"
            _log.info("Listening on %s://%s:%d", scheme, f"[{host}]" if ":" in host else host, port)

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        self._ledger.watch.close()
        await super().shutdown(sockets)
        await self._ledger.close()


def serve(options: Options) -> None:
    """Run until SIGINT or SIGTERM."""
    options.check()
    start_logging(options.log_format)
    sys.setswitchinterval(_SWITCH_SECONDS)
    with _listener(options) as listener:
        store = Store.open(options.database)
        for risk in store.risks():
            _log.warning("%s", risk)
        keep = Retention(
            receipt_seconds=options.keep_retries_hours * 3600,
            history_seconds=options.keep_history_days * 86400,
        )
        ledger = Ledger(store, Settings(options.expiry_grace_seconds, keep))
        _Server(ledger, options).run([listener])


def _listener(options: Options) -> socket.socket:
    host, port = options.address
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        return socket.create_server((host, port), family=family, backlog=_BACKLOG)
    except OSError as error:
        raise InvalidInput(f"Cannot listen on {options.listen}: {error.strerror or error}") from None

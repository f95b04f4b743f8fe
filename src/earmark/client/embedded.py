"""Calls to a ledger that runs in this process."""

import asyncio
import getpass
import threading
from collections.abc import Coroutine
from typing import Any, TypeVar

import earmark.openstack.handlers  # noqa: F401
from earmark.api.service.dispatch import dispatch
from earmark.core.model import Principal
from earmark.core.wire.route import Answer, Request
from earmark.ledger import Ledger
from earmark.ledger.store import Store

T = TypeVar("T")


class EmbeddedTransport:
    """Runs the commit loop on its own thread. Whoever can open the database is its administrator."""

    def __init__(self, database: str) -> None:
        self._principal = Principal(_local_user(), "admin")
        self._ledger = Ledger(Store.open(database, any_format=True))
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, name="earmark-ledger", daemon=True)
        self._thread.start()
        try:
            self._run(self._ledger.start())
        except BaseException:
            self.close()
            raise

    def send(self, request: Request) -> Answer:
        return self._run(dispatch(self._ledger, self._principal, request))

    def close(self) -> None:
        if self._loop.is_closed():
            return
        self._run(self._ledger.close())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def _run(self, work: Coroutine[Any, Any, T]) -> T:
        return asyncio.run_coroutine_threadsafe(work, self._loop).result()


def _local_user() -> str:
    try:
        return f"local:{getpass.getuser()}"
    except (KeyError, OSError):
        return "local"

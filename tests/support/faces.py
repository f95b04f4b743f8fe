"""The server's whole app on a real ledger, in this process. It starts far sooner than a `Server`."""

import asyncio
import threading

import httpx

import earmark.openstack.handlers  # noqa: F401
from earmark import Client
from earmark.api.service import dispatch
from earmark.core.model import Principal
from earmark.ledger import Ledger
from earmark.ledger.store import Store
from earmark.server.app import build_app
from earmark.server.options import Options


class Faces:
    """`client` is an administrator's, and `get` goes through HTTP. Use it in a `with`."""

    def __init__(self, database, settings=None, **options):
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        self.ledger = Ledger(Store.open(str(database)), settings)
        app = build_app(self.ledger, Options(str(database), **options))
        self._http = httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://earmark.test")
        self.run(self.ledger.start())
        self.client = Client(self)
        self.token = self.client.create_token(f"faces-{id(self)}", "admin").secret

    def start(self, work):
        return asyncio.run_coroutine_threadsafe(work, self._loop)

    def run(self, work):
        return self.start(work).result()

    def send(self, request):
        return self.run(dispatch(self.ledger, Principal("tester", "admin"), request))

    def begin(self, method, path, token=None, headers=(), **more):
        """A future of the response. The token "" sends none."""
        headers = {"X-Auth-Token": self.token if token is None else token, **dict(headers)}
        return self.start(self._http.request(method, path, headers=headers, **more))

    def get(self, path, token=None, **params):
        return self.begin("GET", path, token, params=params).result()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.run(self._http.aclose())
        self.run(self.ledger.close())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

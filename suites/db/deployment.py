"""Replicas on one database, and `earmark verify` running against them."""

import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

from earmark import Unavailable
from earmark.ledger.store import Store
from earmark.ledger.store.audit import audit
from tests.support.databases import free_port, wait_until
from tests.support.servers import Server


class Deployment:
    """One replica for each of `urls`, which all lead to the same data. They start together."""

    def __init__(self, urls, **options):
        self.urls, self._options, self._verify, self._watcher = urls, options, None, None
        self._ports = [free_port() for _ in urls]
        with ThreadPoolExecutor(len(urls)) as pool:
            starts = [pool.submit(self._start, at) for at in range(len(urls))]
        self.replicas = [start.result() for start in starts if start.exception() is None]
        for start in starts:
            if start.exception() is not None:
                self.close()
                raise start.exception()

    @property
    def address(self):
        return ",".join(replica.url for replica in self.replicas)

    def restart(self, at):
        self.replicas[at].kill()
        self.replicas[at] = self._start(at)

    def verify(self, *flags, module="earmark"):
        """It runs until `verdict`, unless the flags end it sooner."""
        self._said = tempfile.TemporaryFile("w+")  # noqa: SIM115
        command = [sys.executable, "-m", module, "verify", "--url", self.address, "--json", "--seconds=1e6"]
        self._verify = subprocess.Popen(
            [*command, *map(str, flags)], stdout=self._said, env=os.environ | {"EARMARK_TOKEN": "admin"}
        )

    @property
    def is_verifying(self):
        return self._verify.poll() is None

    def go_on(self, commits=60):
        """Wait for more commits, so that faults come at the pace of the work, however slow that is."""
        goal = wait_until(self._revision, "the database") + commits
        while self.is_verifying and (seen := wait_until(self._revision, "the database")) < goal:
            wait_until(lambda: not self.is_verifying or (self._revision() or 0) > seen, "commits to resume")
            time.sleep(0.05)

    def verdict(self, *, interrupt=True):
        if interrupt:
            self._verify.send_signal(signal.SIGINT)
        code = self._verify.wait(400)
        self._said.seek(0)
        return code, json.load(self._said)

    def finish(self, *, interrupt=True):
        """Every promise held, the stored records are sound, and nothing is left behind."""
        code, found = self.verdict(interrupt=interrupt)
        print(found)
        assert (code, found.get("faults")) == (0, []), found
        assert found["answers"]["ok"] and found["answers"]["no_fit"]
        with closing(Store.open(self.urls[0], create=False)) as store:
            stored = audit(store)
        assert (stored.damage, stored.violations, stored.records.get("claim", 0)) == ([], [], 0)
        for replica in self.replicas:
            assert "Traceback" not in replica.log, replica.log
        return found

    def close(self):
        if self._verify is not None:
            self._verify.kill()
            self._verify.wait()
            self._said.close()
        for replica in self.replicas:
            replica.kill()
        if self._watcher is not None:
            self._watcher.close()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def _start(self, at):
        return Server(self.urls[at], port=self._ports[at], **self._options)

    def _revision(self):
        with suppress(Unavailable):
            self._watcher = self._watcher or Store.open(self.urls[0], create=False)
            return self._watcher.session.head().revision + 1

"""Real `earmark serve` processes on loopback."""

import re
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import httpx

import earmark

_START_SECONDS = 180


class Server:
    """Started at once on a free port, or on `port`. Use it in a `with`, so that it is stopped."""

    def __init__(
        self,
        database,
        *flags,
        auth="noauth2",
        port=0,
        token_file=None,
        module="earmark",
        python=sys.executable,
        **popen,
    ):
        self._log = tempfile.NamedTemporaryFile("w+", suffix=".log")  # noqa: SIM115
        command = [python, "-m", module, "serve", "--db", str(database), "--auth", auth]
        command += ["--listen", f"127.0.0.1:{port}", *map(str, flags)]
        if token_file is not None:
            command += ["--token-file", str(token_file)]
        self.process = subprocess.Popen(command, stdout=self._log, stderr=subprocess.STDOUT, **popen)
        try:
            self.url = self._wait_for_url()
        except BaseException:
            self.kill()
            raise
        self.port = int(self.url.rpartition(":")[2])
        self.token = (
            Path(token_file or f"{database}.token").read_text().strip() if auth == "token" else "admin"
        )

    @property
    def log(self):
        return Path(self._log.name).read_text()

    def client(self, token=None, **options):
        return earmark.connect(self.url, token=token or self.token, **options)

    def http(self, token=None):
        return httpx.Client(base_url=self.url, headers={"X-Auth-Token": token or self.token}, timeout=120)

    def kill(self):
        self.process.kill()
        self.process.wait()

    def stop(self):
        if self.process.poll() is None:
            self.process.send_signal(signal.SIGCONT)
            self.process.terminate()
        try:
            self.process.wait(60)
        finally:
            self.kill()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop()

    def _wait_for_url(self):
        deadline = time.monotonic() + _START_SECONDS
        while self.process.poll() is None and time.monotonic() < deadline:
            if found := re.search(r"Listening on (https?://[\d.]+:\d+)", self.log):
                return found[1]
            time.sleep(0.02)
        raise RuntimeError(f"The server did not start:\n{self.log}")

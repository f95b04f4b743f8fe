"""Stock Placement and Keystone under gunicorn, on loopback, from .cache/openstack."""

import base64
import os
import socket
import subprocess
from contextlib import contextmanager
from pathlib import Path

import httpx

from tests.support.databases import wait_until

SUITE = Path(__file__).parents[1]
BIN = SUITE.parents[1] / ".cache/openstack/bin"
PASSWORD = "secret"
_DRIVERS = {"postgresql://": "postgresql+psycopg2://", "mysql://": "mysql+pymysql://"}


def environment(folder, **more):
    """Nothing of the developer's own cloud gets in."""
    kept = {name: value for name, value in os.environ.items() if not name.startswith("OS_")}
    (clouds := folder / "clouds.yaml").write_text("clouds: {}")
    return kept | {"HOME": str(folder), "no_proxy": "127.0.0.1", "OS_CLIENT_CONFIG_FILE": str(clouds), **more}


def confined(entry, *arguments):
    return [BIN / "python", SUITE / "loopback.py", entry, *map(str, arguments)]


def _run(folder, entry, *arguments):
    done = subprocess.run(
        confined(entry, *arguments), env=environment(folder), capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr


@contextmanager
def _gunicorn(listener, application, folder, workers, **variables):
    url, log = f"http://127.0.0.1:{listener.getsockname()[1]}", folder / "gunicorn.log"
    command = confined(
        "gunicorn.app.wsgiapp:run", "--bind", f"fd://{listener.fileno()}", "--workers", workers,
        "--timeout", 900, "--no-control-socket", application,
    )  # fmt: skip
    # Both services would read gunicorn's arguments as their own.
    (folder / "hook.py").write_text("import sys\ndef post_fork(a, b): del sys.argv[1:]\n")
    with listener, log.open("w") as output:
        process = subprocess.Popen(
            [*command, "--config", folder / "hook.py"], env=environment(folder, **variables), cwd=folder,
            pass_fds=[listener.fileno()], stdout=output, stderr=output,
        )  # fmt: skip

    def answers():
        assert process.poll() is None, log.read_text()[-3000:]
        try:
            return httpx.get(url, timeout=5, trust_env=False).status_code < 500
        except httpx.TransportError:
            return False

    try:
        wait_until(answers, application)
        yield url
    finally:
        process.terminate()
        process.wait()


def stock_placement(folder, database, *, workers=1, options=""):
    """A context that gives the URL. `folder` gets its placement.conf."""
    conf = write_placement_conf(folder, database, options)
    _run(folder, "placement.cmd.manage:main", "--config-file", conf, "db", "sync")
    return serve_placement(folder, workers)


def write_placement_conf(folder, database, options=""):
    for plain, named in _DRIVERS.items():
        database = database.replace(plain, named)
    conf = folder / "placement.conf"
    conf.write_text(
        f"[api]\nauth_strategy = noauth2\n[placement_database]\nconnection = {database}\n{options}"
    )
    return conf


def serve_placement(folder, workers=1):
    listener = socket.create_server(("127.0.0.1", 0), backlog=1024)
    return _gunicorn(
        listener, "placement.wsgi.api:application", folder, workers, OS_PLACEMENT_CONFIG_DIR=str(folder)
    )


def keystone(folder):
    """A context that gives the URL. The user `admin` is an administrator of the project `admin`."""
    listener, conf = socket.create_server(("127.0.0.1", 0)), folder / "keystone.conf"
    url = f"http://127.0.0.1:{listener.getsockname()[1]}/v3"
    conf.write_text(
        f"[database]\nconnection = sqlite:///{folder}/keystone.db\n[identity]\npassword_hash_rounds = 4\n"
        + "".join(f"[fernet_{kind}]\nkey_repository = {folder}/keys\n" for kind in ("tokens", "receipts"))
    )
    manage = ("keystone.cmd.manage:main", "--config-file", conf)
    _run(folder, *manage, "db_sync")
    (folder / "keys").mkdir(0o700)
    (folder / "keys/0").write_bytes(base64.urlsafe_b64encode(os.urandom(32)))
    urls = ("--bootstrap-public-url", url, "--bootstrap-internal-url", url, "--bootstrap-region-id", "One")
    _run(folder, *manage, "bootstrap", "--bootstrap-password", PASSWORD, *urls)
    return _gunicorn(listener, "keystone.wsgi.api:application", folder, 1, OS_KEYSTONE_CONFIG_FILES=str(conf))

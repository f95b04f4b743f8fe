"""A cloud of real Nova processes: API, conductor, two scheduler workers and four fake computes."""

import contextlib
import re
import shlex
import string
import tempfile
import threading
import uuid
from http.server import ThreadingHTTPServer
from pathlib import Path

import httpx

from suites.openstack.nova.neighbours import Neighbours
from suites.openstack.nova.processes import Processes
from suites.openstack.nova_functional import SERVE, is_listening
from tests.support.databases import Postgres, free_port

HERE = Path(__file__).parent
ROOT = HERE.parents[2]
ENVIRONMENT = ROOT / ".cache/openstack"
HOSTS = ["h1", "h2", "h3", "h4"]


def documented_filter_settings():
    """The scheduler runs on the very lines that the manual gives."""
    blocks = re.findall(r"```ini\n(.*?)```", (ROOT / "docs/nova.md").read_text(), re.DOTALL)
    return next(block for block in blocks if "EarmarkFilter" in block)


class Cloud:
    """With `own_placement` off, the caller serves the Placement API at the port `placement`."""

    def __init__(self, folder, postgres, own_placement=True):
        self._own_placement = own_placement
        self.postgres = postgres
        self.folder, self.processes = folder, Processes(folder)
        names = ("rabbit", "epmd", "erlang", "placement", "api", "neighbours")
        self.ports = {name: free_port() for name in names}
        self.databases = {name: postgres.new_database() for name in ("api", "cell0", "cell1")}
        self.earmark_url = f"http://127.0.0.1:{self.ports['placement']}"
        self.nova_url = f"http://127.0.0.1:{self.ports['api']}/v2.1"
        version = {"OpenStack-API-Version": "compute 2.79"}
        # Threads share this client, and httpx cannot safely share kept connections among them.
        headers = {**version, "Connection": "close"}
        self.nova = httpx.Client(base_url=self.nova_url, headers=headers, timeout=300, trust_env=False)
        self._scheduler_settings = None

    def start(self):
        self._start_rabbit()
        if self._own_placement:
            serve = [
                word.format(port=self.ports["placement"], dir=self.folder) for word in shlex.split(SERVE)
            ]
            self.processes.start("earmark", *serve)
        self._configure()
        self.processes.run(
            "databases", *self._nova("entries:create_databases", self.databases["cell0"]), env=self._env
        )
        self._wait_for_port("rabbit")
        self._wait_for_port("placement")
        self.processes.start("conductor", *self._nova("nova.cmd.conductor:main"), env=self._env)
        self.processes.start("api", *self._nova("entries:serve_api", self.ports["api"]), env=self._env)
        self.schedule(with_filter=self._own_placement)
        for host in HOSTS:
            (self.folder / host / "instances").mkdir(parents=True)
            own = self._write(
                f"{host}/own.conf", f"[DEFAULT]\nhost = {host}\nstate_path = {self.folder / host}\n"
            )
            self.processes.start(host, *self._nova("nova.cmd.compute:main", files=[own]), env=self._env)
        self._wait_for_port("api")
        self.processes.wait_for("the computes", self._computes_are_ready)

    def schedule(self, with_filter, proxy=None):
        """Start the scheduler, or start it again if its filters or its way to Earmark must change."""
        settings = documented_filter_settings() if with_filter else ""
        if proxy:
            settings += f"[placement]\nendpoint = {proxy}\nendpoint_override = {proxy}\n"
        if self._scheduler_settings == settings:
            return
        if self._scheduler_settings is not None:
            self.processes.stop("scheduler")
        self._scheduler_settings = settings
        own = self._write("scheduler.conf", settings)
        self._write("scheduler.log", "")
        self.processes.start(
            "scheduler", *self._nova("nova.cmd.scheduler:main", files=["nova.conf", own]), env=self._env
        )
        self.processes.wait_for(
            "both scheduler workers",
            lambda: self.processes.log("scheduler").count("Starting scheduler node") >= 2,
        )

    def _start_rabbit(self):
        home, ports = self.folder / "rabbit", self.ports
        home.mkdir()
        settings = (
            f"listeners.tcp.1 = 127.0.0.1:{ports['rabbit']}\ndistribution.listener.interface = 127.0.0.1\n"
        )
        env = {
            "HOME": str(home),
            "ERL_EPMD_PORT": str(ports["epmd"]),
            "ERL_EPMD_ADDRESS": "127.0.0.1",
            "RABBITMQ_NODENAME": f"r{uuid.uuid4().hex[:8]}@localhost",
            "RABBITMQ_DIST_PORT": str(ports["erlang"]),
            "RABBITMQ_CONFIG_FILE": str(self._write("rabbit/rabbitmq.conf", settings)),
            "RABBITMQ_ENABLED_PLUGINS_FILE": str(self._write("rabbit/plugins", "[].")),
            "RABBITMQ_MNESIA_BASE": str(home),
            "RABBITMQ_LOG_BASE": str(home),
            "RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS": "+sbwt none -kernel inet_dist_use_interface {127,0,0,1}",
        }
        # Erlang would otherwise start a port mapper that outlives it.
        self.processes.start("epmd", "epmd", env=env)
        self._wait_for_port("epmd")
        self.processes.start("rabbit", "/usr/lib/rabbitmq/bin/rabbitmq-server", env=env)

    def _configure(self):
        paste = (ENVIRONMENT / "etc/nova/api-paste.ini").read_text()
        self._write("api-paste.ini", paste.replace(" authtoken ", " "))
        template = string.Template((HERE / "nova.conf.in").read_text())
        self._write("common.conf", template.substitute(self.ports, folder=self.folder))
        # Computes must not have these.
        databases = {"api_database": "api", "database": "cell1"}
        sections = (
            f"[{section}]\nconnection = {self.databases[name]}\n" for section, name in databases.items()
        )
        self._write("nova.conf", "".join(sections))
        self._env = {
            "OS_NOVA_DISABLE_EVENTLET_PATCHING": "true",
            "OS_NOVA_CONFIG_DIR": str(self.folder),
            "PYTHONPATH": str(HERE),
            "PYTHONWARNINGS": "ignore",
            "no_proxy": "127.0.0.1",
        }

    def _nova(self, entry, *arguments, files=("nova.conf",)):
        options = [f"--config-file={self.folder / file}" for file in ("common.conf", *files)]
        return [ENVIRONMENT / "bin/python", HERE.parent / "loopback.py", entry, *arguments, *options]

    def _write(self, name, text):
        (self.folder / name).write_text(text)
        return self.folder / name

    def _wait_for_port(self, name):
        self.processes.wait_for(name, lambda: is_listening(self.ports[name]))

    def _computes_are_ready(self):
        # A hypervisor is listed only once its host is mapped to a cell.
        if len(self.nova.get("/os-hypervisors").json().get("hypervisors", ())) < len(HOSTS):
            return False
        headers = {"X-Auth-Token": "admin", "OpenStack-API-Version": "placement 1.39"}
        found = httpx.get(
            f"{self.earmark_url}/resource_providers?resources=VCPU:1", headers=headers, trust_env=False
        )
        return len(found.json()["resource_providers"]) == len(HOSTS)


@contextlib.contextmanager
def in_a_thread(server):
    with server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


@contextlib.contextmanager
def prepared_cloud(own_placement=True):
    """One that is yet to be started."""
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="earmark-nova-")))
        cloud = Cloud(folder, stack.enter_context(Postgres(fsync="off")), own_placement)
        stack.enter_context(
            in_a_thread(ThreadingHTTPServer(("127.0.0.1", cloud.ports["neighbours"]), Neighbours))
        )
        stack.callback(cloud.processes.stop_all)
        stack.callback(cloud.nova.close)
        yield cloud


@contextlib.contextmanager
def running_cloud():
    with prepared_cloud() as cloud:
        cloud.start()
        yield cloud

"""The guest as a host: an Earmark server, its agent, the hook and libvirtd, all real and on its loopback."""

import json
import os
import shlex
import subprocess
import sys
import time
from urllib.parse import quote, urlencode

import msgspec

from earmark import Client
from earmark.core.wire.route import Answer
from earmark.errors import Problem, error_from
from suites.host.guest import ALONE, BESIDE_A_DISK, GROUP, NVME, PROJECT
from tests.support.servers import Server

NAME = "guest"
URL = "http://127.0.0.1:8778"
EARMARK = f"{sys.executable} -m earmark"
HOOK = "/etc/libvirt/hooks/qemu.d/earmark"
PATIENCE_SECONDS = 500

_SETTINGS = f"""
url = "{URL}"
token_file = "/run/jobs/host.token"
allocation_ratios = {{ VCPU = 16 }}
on_eviction = "shutdown"
power_off_when_due = true

[[cards]]
match = "{NVME}"
mode = "vf"
model = "NVME"

[[cards]]
match = "0000:03:*"
model = "PAIRED"

[[cards]]
match = "{BESIDE_A_DISK}"
model = "CROWDED"

[[cards]]
match = "{ALONE}"
model = "ALONE"
"""
# The unit is as installed. This only keeps its log, and lets it see a project that lies in /tmp.
_UNIT_ADDITIONS = f"""
[Service]
StandardOutput=append:/run/jobs/agent.log
BindReadOnlyPaths={PROJECT}
"""
_QEMU_CONF = """
user = "root"
group = "root"
security_driver = "none"
stdio_handler = "file"
remember_owner = 0
namespaces = []
cgroup_controllers = []
"""


def definition(name, extra=""):
    return f"""<domain type='qemu'>
  <name>{name}</name>
  <memory unit='MiB'>16</memory>
  <os><type arch='x86_64' machine='pc'>hvm</type></os>
  <devices><controller type='usb' model='none'/><memballoon model='none'/>{extra}</devices>
</domain>"""


def bind_to_vfio(*addresses):
    return f"""for address in {" ".join(addresses)}; do
        echo vfio-pci >/sys/bus/pci/devices/$address/driver_override
        echo $address >/sys/bus/pci/drivers_probe
    done"""


class Machine:
    """`client` is an administrator's. Each of its calls is made by curl inside the guest."""

    def __init__(self, guest):
        self.guest, self.run, self.directory = guest, guest.run, guest.directory
        self.client = Client(self)

    def start(self):
        self._prepare_files()
        self.guest.wait_for_boot()
        self.run(f"""
            cp -r etc /; cp earmark.db* /run
            {EARMARK} serve --db /run/earmark.db --listen 127.0.0.1:8778 >server.log 2>&1 &
            echo 0 >/sys/bus/pci/devices/{NVME}/sriov_drivers_autoprobe
            echo 2 >/sys/bus/pci/devices/{NVME}/sriov_numvfs
            {bind_to_vfio(GROUP[0], GROUP[2], BESIDE_A_DISK, ALONE)}
            mkdir -p /dev/hugepages; mount -t hugetlbfs hugetlbfs /dev/hugepages
            libvirtd -d
            systemctl enable --now earmark-agent
            virsh domcapabilities --virttype qemu >/dev/null
        """)
        self.wait_for(lambda: "Listening" in self.log("server"))
        self.wait_for(lambda: any(not host.agent.reconciling for host in self.client.hosts()))

    def log(self, name):
        return (self.directory / f"{name}.log").read_text()

    def wait_for(self, condition):
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not (result := condition()):
            assert time.monotonic() < deadline, f"{self.log('server')}\n{self.log('agent')}"
            time.sleep(2)
        return result

    def curl(self, method, path):
        return f"curl -sS -X {method} -H 'X-Auth-Token: {self._token}' {shlex.quote(URL + path)}"

    def send(self, request):
        path = request.route.path.format_map({key: quote(value) for key, value in request.path.items()})
        (self.directory / "body").write_bytes(request.body)
        command = self.curl(request.route.method, f"{path}?{urlencode(request.query)}")
        output = self.run(f"{command} --data-binary @body -w '\\n%{{http_code}}'")
        body, _, status = output.rpartition("\n")
        if int(status) >= 400:
            raise error_from(msgspec.json.decode(body, type=Problem))
        return Answer(int(status), body.encode())

    def claim(self, name, profile):
        return self.client.claim(name, {"devices": [{"profile": profile}]})

    def define(self, name, xml):
        (self.directory / f"{name}.xml").write_text(xml)
        self.run(f"virsh define {name}.xml")

    def mdevs(self):
        """The type of each mdev that the kernel has, by UUID."""
        listing = self.run(
            "find /sys/bus/mdev/devices/*/ -maxdepth 1 -name mdev_type -printf '%h %l\\n' || :"
        )
        rows = (line.split() for line in listing.splitlines() if line.startswith("/sys"))
        return {home.split("/")[5]: target.rpartition("/")[2] for home, target in rows}

    def remnants(self):
        return {remnant.uuid: remnant for remnant in self.client.get_host(NAME).agent.remnants}

    def json(self, command):
        return json.loads(self.run(command))

    def _prepare_files(self):
        """Emulation is slow. So the database is made, and the code compiled, out here."""
        compiling = {**os.environ, "PYTHONDONTWRITEBYTECODE": ""}
        database = self.directory / "earmark.db"
        with Server(database, auth="token", env=compiling) as server, server.client() as client:
            self._token = server.token
            secret = client.create_token(NAME, "host", host=NAME).secret
        (self.directory / "host.token").write_text(secret)
        subprocess.run([*EARMARK.split(), "agent", "install", "--root", self.directory], check=True)
        ours = [f"earmark.agent.{name}" for name in ("hook", "loop", "adopt", "doctor", "capture")]
        modules = ", ".join([*ours, "httpcore", "libvirt", "pynvml", "yaml"])
        subprocess.run([sys.executable, "-I", "-c", f"import {modules}"], check=True)
        additions = self.directory / "etc/systemd/system/earmark-agent.service.d"
        additions.mkdir()
        (additions / "guest.conf").write_text(_UNIT_ADDITIONS)
        (self.directory / "agent.log").touch()
        (self.directory / "etc/earmark").mkdir()
        (self.directory / "etc/earmark/agent.toml").write_text(_SETTINGS)
        (self.directory / "etc/libvirt/qemu.conf").write_text(_QEMU_CONF)
        (self.directory / "etc/libvirt/libvirtd.conf").write_text(
            'auth_unix_rw="none"\nauth_unix_ro="none"\n'
        )

"""Puts a cloud made of Nova's functional fixtures on loopback ports, for the real `earmark` command.

Nova's API and Placement are the real applications. Neutron and Cyborg are Nova's fixtures, which are
Python objects: the few calls that Earmark makes are passed on to them.
"""

import contextlib
import io
import json
import os
import re
import subprocess
import time
from pathlib import Path
from urllib.parse import urlsplit
from xml.etree import ElementTree

import eventlet
import eventlet.wsgi
import fixtures
import webob
import webob.dec
import wsgi_intercept
from nova.cmd import manage
from nova.tests.fixtures import cyborg
from nova.virt.libvirt import utils as libvirt_utils

EARMARK = Path(__file__).parents[4] / ".venv/bin/earmark"
IDENTITIES = {"admin": ("admin", "reader,member,admin"), "member": ("fake", "reader,member")}


class ExposedCloud(fixtures.Fixture):
    """`test` is a test case with Nova's API, Placement and Neutron fixtures set up."""

    def __init__(self, test):
        self.test = test
        self.identity = "admin"

    def _setUp(self):
        self.folder = Path(self.useFixture(fixtures.TempDir()).path)
        self.placement_url = os.environ["PLACEMENT_URL"] or self._serve(self._stock_placement())
        endpoints = {
            "compute_endpoint_override": f"{self._serve(self._nova)}/v2.1",
            "placement_endpoint_override": self.placement_url,
            "network_endpoint_override": f"{self._serve(self._neutron)}/v2.0",
            "accelerator_endpoint_override": f"{self._serve(self._cyborg)}/v2",
            "has_block_storage": False,
        }
        auth = {"auth_type": "admin_token", "auth": {"token": "admin", "endpoint": self.placement_url}}
        (self.folder / "clouds.yaml").write_text(json.dumps({"clouds": {"fixtures": auth | endpoints}}))

    def run(self, *words):
        command = [EARMARK, *words, "--os-cloud", "fixtures"]
        environment = {name: value for name, value in os.environ.items() if not name.startswith("OS_")}
        return subprocess.run(command, cwd=self.folder, env=environment, capture_output=True, text=True)

    def earmark(self, *words):
        """The command's JSON report."""
        done = self.run(*words, "--json")
        self.test.assertTrue(done.stdout, done.stderr)
        report = json.loads(done.stdout)
        self.test.assertEqual(report["exit_code"], done.returncode)
        return report

    def nova_manage_heal(self, server, **flags):
        with contextlib.redirect_stdout(io.StringIO()):
            return manage.PlacementCommands().heal_allocations(instance_uuid=server, **flags)

    def evidence(self, compute):
        """A file in the form of `earmark agent evidence`, from the fake libvirt's domains and mdevs."""
        domains = []
        for guest in compute.driver._host.list_guests(only_running=False):
            sources = ElementTree.fromstring(guest.get_xml_desc()).findall(
                ".//hostdev[@type='mdev']/source/address"
            )
            devices = [self._mdev(compute, source.get("uuid")) for source in sources]
            domains.append({"uuid": guest.uuid, "name": guest.name, "running": True, "devices": devices})
        report = {
            "host": compute.host,
            "boot_id": "b",
            "sequence": 1,
            "taken_at": time.time(),
            "domains": domains,
        }
        path = self.folder / f"{compute.host}.json"
        path.write_text(json.dumps(report))
        return str(path)

    def _mdev(self, compute, uuid):
        parent = compute.driver._get_mediated_device_information(libvirt_utils.mdev_uuid2name(uuid))["parent"]
        return {"kind": "mdev", "uuid": uuid, "card": "{}:{}:{}.{}".format(*parent.split("_")[1:])}

    def _serve(self, application):
        listener = eventlet.listen(("127.0.0.1", 0))
        server = eventlet.spawn(
            eventlet.wsgi.server, listener, application, log_output=False, keepalive=False
        )
        self.addCleanup(server.kill)
        return f"http://127.0.0.1:{listener.getsockname()[1]}"

    def _stock_placement(self):
        address = urlsplit(self.test.placement.fixture.endpoint)
        make_application, _ = wsgi_intercept._wsgi_intercept[address.hostname, 80]
        return make_application()

    def _nova(self, environ, start_response):
        """Stands where Keystone's middleware would."""
        user, roles = IDENTITIES[self.identity]
        project = self.test.api_fixture.project_id
        environ |= {"HTTP_X_AUTH_USER": user, "HTTP_X_AUTH_PROJECT_ID": project, "HTTP_X_ROLES": roles}
        return self.test.api_fixture.app()(environ, start_response)

    @webob.dec.wsgify
    def _neutron(self, request):
        neutron = self.test.neutron
        if request.path == "/v2.0/ports":
            chosen = {key: request.params[key] for key in ("device_id",) if key in request.params}
            return webob.Response(json=neutron.list_ports(True, **chosen))
        if port := re.fullmatch(r"/v2.0/ports/(.+)", request.path):
            if request.method == "PUT":
                neutron.update_port(port[1], request.json)
            return webob.Response(json=neutron.show_port(port[1]))
        return _versions(request, "v2.0")

    @webob.dec.wsgify
    def _cyborg(self, request):
        fixture = cyborg.CyborgFixture
        if request.path == "/v2/device_profiles":
            return webob.Response(
                json={"device_profiles": cyborg._get_device_profile(fixture.dp_name, fixture.trait)}
            )
        if request.path == "/v2/accelerator_requests":
            instance = request.params.get("instance")
            arqs = [arq for arq in fixture.bound_arq_list if instance in (None, arq["instance_uuid"])]
            return webob.Response(json={"arqs": arqs})
        return _versions(request, "v2")


def _versions(request, version):
    links = [{"rel": "self", "href": f"{request.host_url}/{version}"}]
    return webob.Response(json={"versions": [{"id": version, "status": "CURRENT", "links": links}]})

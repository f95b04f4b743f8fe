import json
import shlex
import uuid

import pytest

from earmark.cli.app import run
from earmark.cli.common import Where
from earmark.core.model import Claim, Holding, Inventory, Provider
from earmark.core.wire.nova import PUT_NOVA_INSTANCE
from earmark.errors import Conflict
from earmark.openstack.actions.consumers import write_consumers


def uuid_of(name):
    return str(uuid.uuid5(uuid.NAMESPACE_DNS, name))


class Nova:
    """Makes the calls that Nova and the filter make, in their order. Things go by short names."""

    uuid = staticmethod(uuid_of)

    def __init__(self, memory):
        self.memory, self.fleet = memory, memory.fleet
        self.hosts = []

    def add_host(self, name, vcpu=8, gpus=0):
        root = uuid_of(name)
        self.fleet.put(Provider(root, name, root, inventories={"VCPU": Inventory(vcpu)}))
        for gpu in (f"{name}_gpu{n}" for n in range(gpus)):
            self.fleet.put(Provider(uuid_of(gpu), gpu, root, root, inventories={"VGPU": Inventory(1)}))
        self.fleet.settle()
        self.hosts.append(name)

    def add_node(self, name):
        """One of Ironic's. It is a candidate only where a test says so."""
        root = uuid_of(name)
        self.fleet.put(Provider(root, name, root, inventories={"CUSTOM_METAL": Inventory(1)}))
        self.fleet.settle()

    def boot_metal(self, instance, group, node, service):
        root = uuid_of(node)
        assert self.filter(instance, group, hosts={root: []}, services={root: service}) == [node]
        assert self.write(**{instance: {root: {"CUSTOM_METAL": 1}}}) is None

    def group(self, policy, *members, name="g", **rules):
        return {"uuid": uuid_of(name), "policy": policy, "members": [uuid_of(m) for m in members], **rules}

    def ask(self, instance, **body):
        return self.memory.client._call(PUT_NOVA_INSTANCE, body, uuid=uuid_of(instance))

    def filter(self, instance, group, **more):
        """The hosts that pass."""
        body = {"hosts": {uuid_of(host): [] for host in self.hosts}, **more}
        return [self.fleet.providers[root].name for root in self.ask(instance, group=group, **body).hosts]

    def write(self, **consumers):
        """One write of allocations. Returns why it was refused, or None."""
        claims = [
            Claim(uuid_of(name), Holding(None, held), consumer_type=None) for name, held in consumers.items()
        ]

        def action(turn):
            if breach := write_consumers(turn, claims):
                raise Conflict(breach.detail)

        try:
            return self.memory.run(action)
        except Conflict as refusal:
            return refusal.detail

    def claim(self, instance, *hosts):
        return self.write(**{instance: {uuid_of(host): {"VCPU": 1} for host in hosts}})

    def boot(self, instance, group, host):
        self.filter(instance, group)
        assert self.claim(instance, host) is None

    def hand_over(self, source, target):
        """The start of a migration, or its revert."""
        held = self.fleet.claims[uuid_of(source)].holding.allocations
        assert self.write(**{source: {}, target: held}) is None

    def delete(self, consumer):
        assert self.claim(consumer) is None


@pytest.fixture
def nova(memory):
    nova = Nova(memory)
    for name in ("h1", "h2", "h3"):
        nova.add_host(name)
    return nova


@pytest.fixture
def command(fleet, monkeypatch, capsys):
    """Runs a command line on the fleet in memory, checks its exit code, and returns its JSON."""
    monkeypatch.setattr(Where, "open", lambda *_, **__: fleet)

    def run_line(line, code=0):
        with pytest.raises(SystemExit) as end:
            run(shlex.split(line))
        out, err = capsys.readouterr()
        assert end.value.code == code, out + err
        return json.loads(out)

    return run_line

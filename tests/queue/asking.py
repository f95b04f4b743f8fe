"""Short ways to fill a fleet and to ask it for more. Cards are whole T4s unless a test says otherwise."""

from earmark.core.rules import violations
from tests.support.fleets import add_hosts, cards, host, vm

LOW = {"preemptible": True}
HIGH = {"priority": 10}
MINUTE = 60
HOUR = 3600


def gpu_hosts(client, count, per_host=8, **fields):
    add_hosts(client, count, host(cards=cards(per_host, "T4", mode="passthrough"), **fields))


def gpus(count, vcpu=1, **fields):
    return vm(vcpu, gpu="T4", count=count, **fields)


def running(client, name, spec):
    """A claim whose VM runs, so that an eviction is a notice."""
    client.claim(name, spec)
    return client.confirm(name)


def ask(client, name, *claims, dry_run=False, **fields):
    return client.request(name, {"claims": list(claims), **fields}, dry_run=dry_run)


def ask_and_run(client, name, *claims, **fields):
    request = ask(client, name, *claims, **fields)
    assert request.state == "granted"
    for claim in request.claims:
        client.confirm(claim.name)


def states(client):
    return {request.name: request.state for request in client.requests()}


def noticed(client):
    """Each claim under notice, and the request that it is for."""
    return {claim.name: claim.eviction.by for claim in client.claims() if claim.eviction}


def broken(memory):
    return [violation.kind for violation in violations(memory.fleet)]

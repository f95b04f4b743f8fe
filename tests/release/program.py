"""A program written against release 0143adc, which uses every name and method that it made public.

It runs unchanged on that release, so nothing here is ever edited to follow a change.
Usage: program.py DATABASE, or program.py URL TOKEN. The fleet must be empty.
"""

import socket
import sys
from contextlib import contextmanager

import msgspec

import earmark
from earmark import (
    ApplySpec,
    CapacitySpec,
    CardSpec,
    ChildSpec,
    ClaimSpec,
    DeviceSpec,
    ExpectSpec,
    GroupSpec,
    HostSpec,
    InventorySpec,
    LayoutSpec,
    ModelSpec,
    MoveSpec,
    NamedClaimSpec,
    NamedGroupSpec,
    NamedHostSpec,
    NamedModelSpec,
    OverrideSpec,
    PartSpec,
    PlanSpec,
    ProfileSpec,
    ResilienceSpec,
)

CARD = "0000:41:00.0"
UUID = "00000000-0000-4000-8000-00000000000{}"
SMALL = {"VCPU": 2, "MEMORY_MB": 1024}


@contextmanager
def raises(kind, code):
    caught = []
    try:
        yield caught
    except earmark.EarmarkError as error:
        assert (type(error), error.code) == (kind, code), error
        assert error.problem().detail == error.detail
        caught.append(error)
    assert caught, f"Expected {code}"


def catalogue(client):
    layout = LayoutSpec(slots=4, profiles={"half": ProfileSpec(size=2, starts=[0, 2], max=2)}, lock="none")
    model = client.put_model("X1", ModelSpec(modes={"mixed": layout}))
    assert isinstance(model, earmark.ModelView)
    assert client.get_model("X1").modes["mixed"].profiles["half"].starts == [0, 2]
    built_in = {model.name: model.built_in for model in client.models()}
    assert (built_in["X1"], built_in["T4"]) == (False, True)
    client.delete_model("X1")
    with raises(earmark.NotFound, "not_found"):
        client.get_model("X1")


def hosts(client):
    for name, rack in (("h1", "r1"), ("h2", "r1"), ("h3", "r2")):
        spec = HostSpec(
            resources={"VCPU": InventorySpec(total=10, reserved=2, allocation_ratio=2.0), "MEMORY_MB": 65536},
            labels={"rack": rack},
            traits=["CUSTOM_FAST"],
            cards=[CardSpec(address=CARD, model="T4")],
            children={"nic": ChildSpec(resources={"CUSTOM_PORT": 2})},
        )
        host = client.put_host(name, spec)
    assert isinstance(host, earmark.HostView)
    assert (host.owner, host.state, host.agent) == ("native", "up", None)
    assert (host.capacity["VCPU"], host.available["T4-4Q"], host.cards[0].mode) == (16, 4, "equal")
    assert client.put_host("h3", msgspec.to_builtins(host)) == host
    client.put_host("spare", {"resources": {"VCPU": 1}})
    assert client.update_host("spare", state="cordoned", labels={"a": "b"}).labels == {"a": "b"}
    assert [host.name for host in client.hosts(state="cordoned")] == ["spare"]
    assert [host.name for host in client.hosts(label="rack=r1")] == ["h1", "h2"]
    client.delete_host("spare")


def lifecycle(client):
    spec = ClaimSpec(
        resources=SMALL,
        devices=[DeviceSpec(profile="T4-4Q", count=2)],
        parts={"port": PartSpec(resources={"CUSTOM_PORT": 1})},
        traits=["CUSTOM_FAST"],
        labels={"rack": "r2"},
        ttl=3600,
        policy="spread",
    )
    assert client.claim("a", spec, dry_run=True).host == "h3"
    claim = client.claim("a", spec)
    assert isinstance(claim, earmark.ClaimView)
    assert isinstance(claim.devices[0], earmark.DeviceView)
    assert (claim.state, claim.host, claim.expires_at > claim.created_at) == ("held", "h3", True)
    assert [(device.profile, device.card) for device in claim.devices] == [("T4-4Q", CARD)] * 2
    assert client.claim("a", spec) == client.get_claim(claim.uuid) == claim
    assert claim.devices[0].uuid in client.domain_xml(claim)
    assert claim.uuid in client.domain_xml(claim, "<domain><name>a</name><devices/></domain>")
    assert (client.start("a").state, client.confirm("a").state) == ("starting", "active")
    client.abort("a")
    assert [each.name for each in client.claims(host="h3", state="active")] == ["a"]
    moving = client.move("a", MoveSpec(host="h1", labels={}))
    assert isinstance(moving.move, earmark.MoveView)
    assert moving.move.devices[0].uuid in client.domain_xml(moving, moved=True)
    assert client.revert_move("a").host == "h3"
    client.move("a", {"host": "h2", "labels": {}, "resources": {"VCPU": 4}})
    assert client.confirm_move("a").resources == {"VCPU": 4, "CUSTOM_PORT": 1}
    client.release("a")
    events = client.history("a")
    assert isinstance(events[0], earmark.EventView)
    assert (events[0].action, events[-1].action) == ("claimed", "released")


def groups(client):
    group = client.put_group("apart", GroupSpec(policy="anti-affinity", scope="rack"))
    assert isinstance(group, earmark.GroupView)
    client.put_group("near", GroupSpec(policy="affinity", expect=ExpectSpec(members=2)))
    totals = ExpectSpec(devices=[DeviceSpec(profile="T4-4Q", count=2)])
    client.put_group("totals", GroupSpec(policy="affinity", expect=totals))
    assert client.get_group("totals").expect == totals
    client.delete_group("totals")
    client.put_group("sets", {"policy": "partition"})
    batch = [NamedClaimSpec(name=f"db-{n}", resources=SMALL, groups=["apart"]) for n in (1, 2)]
    assert [claim.host == "h3" for claim in client.claim_all(batch)].count(True) == 1
    with raises(earmark.NoFit, "no_fit") as caught:
        client.claim("db-3", {"resources": SMALL, "groups": ["apart"]})
    assert isinstance(caught[0], earmark.Conflict)
    assert isinstance(caught[0].reasons[0], earmark.Reason)
    assert (caught[0].status, sum(reason.count for reason in caught[0].reasons)) == (409, 3)
    override = OverrideSpec(groups=["apart"], reason="a rack is out")
    spec = ClaimSpec(resources=SMALL, groups=["apart"], override=override)
    assert client.claim("db-3", spec).override == override
    (violation,) = client.violations()
    assert isinstance(violation, earmark.ViolationView)
    assert (violation.kind, violation.group, "db-3" in violation.claims) == ("group", "apart", True)
    assert client.leave("db-3", "apart").groups == []
    client.join("db-3", "apart", force=True)
    assert {type(finding) for finding in client.findings()} == {earmark.FindingView}
    assert client.join("db-3", "sets", partition="left").partitions == {"sets": "left"}
    assert [claim.name for claim in client.claims(group="sets")] == ["db-3"]
    client.release("db-3")
    client.delete_group("sets")
    assert [group.name for group in client.groups()] == ["apart", "near"]
    assert client.get_group("apart").size == 2


def plans(client):
    client.claim("loose", {"resources": SMALL, "host": "h3"})
    plan = client.plan(PlanSpec(goal="drain", hosts=["h3"]))
    assert isinstance(plan, earmark.Plan)
    assert [(type(move), move.claim, move.source) for move in plan.moves] == [
        (earmark.PlannedMove, "loose", "h3")
    ]
    assert [(type(stuck), stuck.code) for stuck in plan.stuck] == [(earmark.Stuck, "no_fit")]
    capacity = client.capacity(CapacitySpec(shape={"devices": [{"profile": "T4-8Q"}]}, add_like={"h1": 1}))
    assert isinstance(capacity, earmark.Capacity)
    assert (capacity.count, capacity.exact, capacity.hosts) == (8, True, 4)
    resilience = client.resilience(ResilienceSpec(scope="rack"))
    assert isinstance(resilience, earmark.Resilience)
    assert (resilience.survives, resilience.domains) == (False, 2)
    assert [failure.domain for failure in client.resilience().failures] == ["h3"]


def apply_and_follow(client):
    cursor = client.cursor()
    layout = LayoutSpec(slots=2, profiles={"one": ProfileSpec(size=1)})
    spec = ApplySpec(
        models=[NamedModelSpec(name="X2", modes={"equal": layout})],
        hosts=[NamedHostSpec(name="h4", resources=SMALL, cards=[CardSpec(address=CARD, model="X2")])],
        groups=[NamedGroupSpec(name="off", policy="host-anti-affinity", labels={"rack": "r1"})],
        claims=[
            NamedClaimSpec(name="fits", devices=[DeviceSpec(profile="one")], groups=["off"]),
            NamedClaimSpec(name="huge", resources={"VCPU": 999}),
        ],
    )
    applied = client.apply(spec)
    assert isinstance(applied, earmark.Applied)
    assert (applied.models, applied.hosts, applied.groups, applied.claims[0].host) == (1, 1, 1, "h4")
    assert [(refusal.name, refusal.code) for refusal in applied.refused] == [("huge", "no_fit")]
    (commit,) = client.changes(cursor)
    assert isinstance(commit, earmark.CommitView)
    assert isinstance(commit.changed[0], earmark.ChangedView)
    assert {each.kind for each in commit.changed} == {"model", "host", "group", "claim"}
    assert next(client.changes(cursor, follow=True)) == commit


def agents(client):
    hardware = {"resources": SMALL, "cards": [{"address": CARD, "model": "T4"}]}
    evidence = {"host": "h5", "boot_id": "b", "sequence": 1, "taken_at": 1.0}
    report = {"boot_id": "b", "sequence": 1, "version": client.orders("h5").version}
    client.report("h5", report | {"hardware": hardware, "evidence": evidence})
    assert (client.evidence("h5").boot_id, client.get_host("h5").agent.boot_id) == ("b", "b")
    device = {"profile": "T4-4Q", "card": CARD, "uuid": UUID.format(1)}
    vm = {"name": "old", "domain": UUID.format(2), "resources": SMALL, "devices": [device]}
    assert [claim.state for claim in client.adopt("h5", [vm])] == ["active"]
    orders = client.orders("h5", after="", wait=0, alive=True)
    assert [device.uuid for device in orders.claims[0].devices] == [UUID.format(1)]


def openstack(client):
    loaded = client.load_nova_groups([{"uuid": UUID.format(3), "policy": "affinity"}], prune=True)
    assert (loaded.groups, loaded.members, loaded.dropped) == (0, 0, 0)
    cards = [{"address": CARD, "model": "T4", "providers": [{"name": "vf", "profile": "T4-4Q"}]}]
    with raises(earmark.NotFound, "not_found"):
        client.put_bound_cards("nowhere", {"cards": cards})
    for call in (client.get_bound_cards, client.delete_bound_cards):
        with raises(earmark.NotFound, "not_found"):
            call("nowhere")


def errors(client):
    with raises(earmark.InvalidInput, "invalid_input") as caught:
        client.claim("bad", {"resources": SMALL, "ttl": -1})
    assert caught[0].field == "ttl"
    with raises(earmark.Conflict, "claim_exists"):
        client.claim("loose", {"resources": {"VCPU": 1}})
    with raises(earmark.Unavailable, "unreachable"), closed_port() as url:
        earmark.connect(url, timeout=0.01).get_claim("loose")
    assert (earmark.TooLarge.status, earmark.SearchLimit.status) == (413, 422)


@contextmanager
def closed_port():
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{held.getsockname()[1]}"


def tokens(client, url):
    secret = client.create_token("viewer", "reader").secret
    client.create_token("agent", "host", host="h1")
    assert {("viewer", None), ("agent", "h1")} <= {(token.name, token.host) for token in client.tokens()}
    if url is None:
        return
    with earmark.connect(url, token=secret, ca_file=None, timeout=60) as viewer:
        assert viewer.get_claim("loose").host == "h3"
        with raises(earmark.Forbidden, "forbidden"):
            viewer.release("loose")
        client.revoke_token("viewer")
        with raises(earmark.Unauthorized, "unauthorized"):
            viewer.get_claim("loose")


def main(target, token=None):
    client = earmark.connect(target, token=token)
    assert isinstance(client, earmark.Client)
    try:
        for step in (catalogue, hosts, lifecycle, groups, plans, apply_and_follow, agents, openstack, errors):
            step(client)
        tokens(client, target if token else None)
        return [claim.name for claim in client.claims()]
    finally:
        client.close()


if __name__ == "__main__":
    print(*main(*sys.argv[1:]))

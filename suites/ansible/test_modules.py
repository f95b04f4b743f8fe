import json
import re

import pytest
import yaml

from suites.ansible.playing import ROOT
from tests.support.databases import free_port
from tests.support.fleets import cards, host, vm

MODULES = ["claim", "group", "host", "project", "token"]


def task(module, name, **options):
    return {"name": f"{module} {name}", f"earmark.fleet.{module}": {"name": name, **options}}


@pytest.fixture
def client(server):
    with server.client() as opened:
        yield opened


@pytest.fixture
def play(ansible, server):
    def run(tasks, *flags, url=server.url):
        return ansible.play({"tasks": tasks}, *flags, EARMARK_URL=url, EARMARK_TOKEN=server.token)

    return run


@pytest.fixture
def converge(play, client):
    """Each task would change something, then does, and then has nothing left to do."""

    def run(tasks):
        def round_of(word, **keywords):
            return [each | {"name": f"{word} {each['name']}"} | keywords for each in tasks]

        before = client.cursor()
        foreseen, printed = play(tasks, "--check", "--diff")
        assert (list(foreseen.values()), client.cursor()) == (["changed"] * len(tasks), before)
        outcomes, _ = play(round_of("first") + round_of("second"))
        assert list(outcomes.values()) == ["changed"] * len(tasks) + ["ok"] * len(tasks)
        return printed

    return run


def test_the_example_in_the_manual_works_and_is_idempotent(play, client):
    text = re.search(r"```yaml\n(.*?)```", (ROOT / "docs/ansible.md").read_text(), re.DOTALL)[1]
    tasks = yaml.safe_load(text)[0]["tasks"]
    outcomes, _ = play(tasks + [each | {"name": f"again: {each['name']}"} for each in tasks])
    assert list(outcomes.values()) == ["changed"] * len(tasks) + ["ok"] * len(tasks)
    claim = client.get_claim("db-1")
    assert (claim.host, claim.resources["MEMORY_MB"], claim.groups) == ("gpu-1", 32768, ["db"])
    assert client.get_project("vision").used["A100-40GB"] == 0.5


def test_what_a_task_leaves_out_is_kept(converge, client):
    client.put_host("a é?", host(labels={"rack": "r1", "old": "x"}, traits=["CUSTOM_FAST"]))
    client.put_host("b", host(labels={"rack": "r1"}))
    client.put_group("g", {"policy": "anti-affinity", "scope": "rack"})
    client.put_project("p", {"limit": {"VCPU": 8}})
    client.claim("c", vm(host="b"))
    printed = converge(
        [
            task("host", "a é?", resources={"VCPU": {"total": 32, "reserved": 2}}, labels={"old": None}),
            task("host", "b", state="cordoned", reason="Fans.", labels={"row": 7}, purge_labels=True),
            task("group", "g", hard=False),
            task("project", "p", weight=2),
            task("claim", "c", state="active"),
        ]
    )
    assert '+    "reason": "Fans."' in printed
    first, second = client.get_host("a é?"), client.get_host("b")
    assert (first.capacity, first.labels, first.traits) == ({"VCPU": 30}, {"rack": "r1"}, ["CUSTOM_FAST"])
    assert (second.labels, second.cordon.reason) == ({"row": "7"}, "Fans.")
    assert (client.get_group("g").scope, client.get_project("p").limit) == ("rack", {"VCPU": 8})
    assert client.get_claim("c").state == "active"


def test_a_host_keeps_its_fabric_and_topology_and_takes_a_claim_by_need(converge, client):
    gpus = cards(2, "A100-80GB", mode="passthrough")
    addresses = [card["address"] for card in gpus]
    node = {"id": 0, "cards": addresses, "cores": [[2, 6], [3, 7]], "shared_cpus": "1,5"}
    hardware = {"fabric": {"sets": {"pair": addresses}}, "topology": {"nodes": [node]}}
    client.put_host("board", host(8, cards=gpus, **hardware))
    before = client.get_host("board")
    need = {"min_memory_mb": 65536, "count": 2, "linked": True}
    spec = {"pinned": True, "duration": 3600}
    converge(
        [
            task("host", "board", traits=["CUSTOM_FAST"]),
            task("claim", "pair", resources={"VCPU": 2, "MEMORY_MB": "1G"}, devices=[need], spec=spec),
        ]
    )
    after = client.get_host("board")
    assert (after.fabric, after.topology) == (before.fabric, before.topology)
    assert [device.card for device in client.get_claim("pair").devices] == addresses


def test_things_are_added_and_removed(converge, client):
    client.put_host("stays", host())
    client.put_host("goes", host())
    client.claim("goes", vm(host="stays"))
    client.create_token("expired", "member", project="p", ttl=0.001)
    converge(
        [
            task("host", "goes", state="absent"),
            task("claim", "goes", state="absent"),
            task("host", "comes", resources={"MEMORY_MB": "1.5G"}),
            task("claim", "comes", resources={"VCPU": 1}, host="stays"),
            task("token", "comes", host="stays"),
            task("token", "expired", project="p"),
        ]
    )
    assert "goes" not in [each.name for each in (*client.hosts(), *client.claims())]
    assert client.get_host("comes").capacity == {"MEMORY_MB": 1536}
    assert [(each.role, each.host) for each in client.tokens() if each.name == "comes"] == [("host", "stays")]


def test_a_refusal_is_told_in_the_servers_words_by_the_replica_that_answers(play, client, server):
    client.put_host("small", host(2))
    client.claim("made", vm(host="small"))
    tasks = [
        task("claim", "large", resources={"VCPU": 4}, host="small"),
        task("claim", "made", resources={"VCPU": 2}),
        task("host", "small", labels={"ssd": False}),
    ]
    before = list(client.claims()), list(client.hosts())
    urls = f"http://127.0.0.1:{free_port()},{server.url}"
    outcomes, printed = play([each | {"ignore_errors": True} for each in tasks], "-v", url=urls)
    assert set(outcomes.values()) == {"fatal"}
    assert (list(client.claims()), list(client.hosts())) == before
    for words in (
        '"code": "no_fit"',
        "Hint:",
        '"code": "claim_exists"',
        "labels.ssd: Put the value in quotes",
    ):
        assert words in printed
    assert server.token not in printed


def test_each_module_is_documented(ansible):
    names = [f"earmark.fleet.{module}" for module in MODULES]
    documents = json.loads(ansible.run("ansible-doc", "--json", *names))
    for name in names:
        options = documents[name]["doc"]["options"]
        assert {"url", "token", "name", "state"} <= set(options)
        for example in yaml.safe_load(documents[name]["examples"]):
            assert set(example[name]) <= set(options)

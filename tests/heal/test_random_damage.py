"""Damage a random right cloud, heal it, and compare it with what it was. A seed replays a failure."""

import random

import pytest

from tests.heal.fake_cloud import BANDWIDTH, BASE, HOST, NODE, PLACEHOLDER, TASK, gpu
from tests.heal.running import kinds


class Town:
    """`right` is what Nova's scheduler wrote for each server."""

    def __init__(self, cloud, seed):
        self.cloud, self.dice = cloud, random.Random(seed)
        self.right, self.damaged = {}, set()
        cloud.page = self.dice.choice([3, 1000])
        cloud.profiles["fpga"] = [{"resources:FPGA": "1"}]
        self.gpus = {f"h{number}": self.dice.randint(1, 3) for number in range(3)}
        for host, gpus in self.gpus.items():
            cloud.host(host, gpus, slots=200, PCPU=200)
            for number in range(2):
                cloud.provider(f"{host}-fpga{number}", host, FPGA=200)
                cloud.provider(f"{host}-bridge{number}", host, **{BANDWIDTH: 10_000})
        for _ in range(14):
            self.boot()

    def any_host(self, but=None):
        return self.dice.choice([host for host in self.gpus if host != but])

    def boot(self):
        dice, cloud, host = self.dice, self.cloud, self.any_host()
        specs, on, root = {}, {}, BASE
        for suffix in dice.choice([[], [""], ["1"], ["1", "2"]]):
            specs[f"resources{suffix}:VGPU"] = "1"
            card = on.setdefault(gpu(host, dice.randrange(self.gpus[host])), {"VGPU": 0})
            card["VGPU"] += 1
        if pinned := dice.random() < 0.2:
            root = {"PCPU": 2, "MEMORY_MB": 2048, "DISK_GB": 20}
        if fpga := dice.random() < 0.3 and f"{host}-fpga{dice.randrange(2)}":
            specs["accel:device_profile"], on[fpga] = "fpga", {"FPGA": 1}
        if bridge := dice.random() < 0.3 and f"{host}-bridge{dice.randrange(2)}":
            on[bridge] = {BANDWIDTH: 10}
        server = cloud.boot(
            host, specs, root=root, on=on, image={"hw_cpu_policy": "dedicated"} if pinned else {}
        )
        if fpga:
            cloud.bind(server, "fpga", fpga)
        if bridge:
            cloud.port(server, {"resources": {BANDWIDTH: 10}}, bridge)
        self.right[server] = cloud.held(server)
        return server

    def damage(self, server, has_evidence):
        """Without evidence, books that name another GPU of the same host cannot be told from right ones."""
        dice, cloud = self.dice, self.cloud
        held, host = cloud.held(server), cloud.servers[server][NODE]
        other, provider = self.any_host(but=host), dice.choice(sorted(held))
        resource = dice.choice(sorted(held[provider]))
        how = dice.choice(
            ["all", "one", "amount", "sibling", "host", "evacuation", "migration", "owner", "deleted"]
        )
        if how == "all":
            held = {}
        elif how == "one":
            del held[provider][resource]
        elif how == "amount":
            held[provider][resource] += 1
        elif how == "sibling" and provider != host and (resource != "VGPU" or has_evidence):
            siblings = [
                n
                for n, uuid in cloud.uuids.items()
                if n.startswith(host) and resource in cloud.providers[uuid]["inventories"]
            ]
            amount = held[provider].pop(resource)
            amounts = held.setdefault(dice.choice(siblings), {})
            amounts[resource] = amounts.get(resource, 0) + amount
        elif how == "host":
            held = {other: BASE}
        elif how == "evacuation":
            held |= {other: BASE, gpu(other, 0): {"VGPU": 1}}
            cloud.migration(server, other, host, "done", "evacuation")
        elif how == "migration":
            cloud.hold(cloud.migration(server, other, host, "confirmed"), {other: BASE})
        elif how == "deleted":
            cloud.delete(server, leak=True)
            del self.right[server]
            return
        cloud.hold(
            server, held, **({"project_id": PLACEHOLDER, "user_id": PLACEHOLDER} if how == "owner" else {})
        )
        self.damaged.add(server)

    def damage_some(self):
        watched = [host for host in self.gpus if self.dice.random() < 0.6]
        for server in self.dice.sample(sorted(self.right), 8):
            self.damage(server, self.cloud.servers[server][NODE] in watched)
        return [self.cloud.evidence(host) for host in watched]

    def life(self):
        """Nova at work, one write at a time: each `yield` lets a call of the healer's through."""
        cloud, dice = self.cloud, self.dice
        while True:
            server = self.boot()
            yield
            plain = [
                s for s, held in self.right.items() if list(held.values()) == [BASE] and s not in self.damaged
            ]
            if plain and dice.random() < 0.7:
                yield from self._migrate(dice.choice(plain))
            elif dice.random() < 0.5:
                server = dice.choice(sorted(self.right))
                cloud.update(server, {TASK: "deleting"})
                yield
                for migration in [m for m in cloud.migrations if m["instance_uuid"] == server]:
                    cloud.hold(migration["uuid"], {})
                cloud.delete(server)
                del self.right[server]

    def _migrate(self, server):
        cloud = self.cloud
        source = cloud.servers[server][NODE]
        target = self.any_host(but=source)
        cloud.update(server, {TASK: "migrating"})
        hold = cloud.migration(server, source, target, "running", "live-migration")
        row = cloud.migrations[0]
        yield
        cloud.hold(hold, cloud.held(server))
        cloud.hold(server, {})
        yield
        cloud.hold(server, {target: BASE})
        yield
        cloud.update(server, {HOST: target, NODE: target, TASK: None})
        self.right[server] = {target: BASE}
        yield
        assert cloud.held(hold) == {source: BASE}, "The healer took the hold of a running migration."
        row["status"] = "completed"
        cloud.hold(hold, {})

    def check(self, report, books_before):
        """Each server is as Nova made it, or else untouched and reported."""
        cloud = self.cloud
        reported = {each.verdict.uuid for each in report.outcomes if each.verdict.findings}
        for server, right in self.right.items():
            if cloud.books().get(server) != (right, ("p1", "u1", "unknown")):
                assert server in self.damaged
                assert server in reported
                assert cloud.books().get(server) == books_before.get(server)
        holds = {m["uuid"] for m in cloud.migrations if m["instance_uuid"] in reported}
        assert cloud.consumers.keys() <= self.right.keys() | holds


@pytest.mark.parametrize("seed", range(60))
def test_damage_is_repaired_or_reported_and_a_second_run_is_idle(cloud, run, seed):
    town = Town(cloud, seed)
    assert kinds(run.audit(*map(cloud.evidence, town.gpus))) == []
    evidence = town.damage_some()
    damaged = cloud.books()

    run.audit(*evidence, delete=True)
    run.heal(*evidence)
    cloud.calls.clear()
    run.audit(*evidence, delete=True)
    report = run.heal(*evidence)

    assert cloud.writes == []
    town.check(report, damaged)
    watched = {each.host for each in evidence}
    assert not [each for each in report.outcomes if each.verdict.doubt and each.verdict.host in watched]
    assert run.undo().code == 0
    assert cloud.books() == damaged


@pytest.mark.parametrize("seed", range(30))
def test_it_holds_while_servers_boot_move_and_go(cloud, run, seed, monkeypatch):
    monkeypatch.setattr(
        "earmark.openstack.heal.reader._THREADS", 1
    )  # so that the seed fixes the order of calls
    town = Town(cloud, seed)
    evidence = town.damage_some()
    damaged = cloud.books()
    life = town.life()
    cloud.before = lambda call: town.dice.random() < 0.2 and next(life)

    run.audit(*evidence, delete=True)
    run.heal(*evidence)

    cloud.before = lambda call: None
    while any(m["status"] == "running" for m in cloud.migrations) or any(
        s[TASK] for s in cloud.servers.values()
    ):
        next(life)
    assert len(cloud.servers) + len(cloud.deleted) > 16
    town.check(run.audit(*evidence), damaged)

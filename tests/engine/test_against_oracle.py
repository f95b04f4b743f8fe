"""Random small fleets and histories, with every grant and every refusal held against the oracle.

Hypothesis gives only the seed. Its own draws favour the smallest values, so that groups seldom get a second
member, and they take longer than the engine and the oracle together.
"""

import os
from collections import Counter

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from earmark import NoFit
from tests.engine.oracle import Oracle
from tests.support.memory import MemoryLedger

EXAMPLES = 5000 if os.environ.get("FULL") else 200
SEEDED = settings(
    max_examples=EXAMPLES,
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)

LAYOUTS = {
    "equal": {
        "slots": 4,
        "profiles": {"s": {"size": 1, "starts": [0, 1, 2]}, "m": {"size": 2, "starts": [0, 2]}},
    },
    # The lowest start is not always right: an l at 0 leaves no room for an m.
    "mixed": {
        "slots": 6,
        "profiles": {
            "s": {"size": 1, "starts": [0, 2, 3, 5], "max": 3},
            "m": {"size": 2, "starts": [0, 1, 2]},
            "l": {"size": 3, "starts": [0, 3]},
        },
    },
}
GROUPS = ("a", "b", "c")


def sometimes(dice, one_in):
    return dice.randint(1, one_in) == one_in


def hosts(dice, nested):
    memory = {
        "total": dice.randint(3, 8),
        "reserved": 1,
        "allocation_ratio": dice.choice([1.0, 1.5]),
    }
    host = {
        "resources": {"VCPU": dice.randint(2, 6), "MEMORY_MB": memory},
        "traits": dice.choice([["FAST"], []]),
        "labels": dice.choice([{"rack": "r1"}, {"rack": "r2"}, {"rack": "r1"}, {}]),
        "cards": [],
    }
    if nested:
        host["children"] = {
            f"n{n}": {
                "resources": {"VCPU": dice.randint(1, 3)},
                "traits": ["NUMA"],
                "children": {
                    f"n{n}nic{nic}": {"resources": {"CUSTOM_BW": dice.randint(2, 3)}}
                    for nic in range(dice.randint(0, 2))
                },
            }
            for n in range(2)
        }
    for n in range(dice.randint(0, 2)):
        mode = dice.choice(list(LAYOUTS))
        card = {"address": f"c{n}", "model": "X", "mode": mode, "layout": LAYOUTS[mode]}
        card["caps"] = {"s": 1} if sometimes(dice, 4) else {}
        card |= {"vfs": [f"c{n}.1", f"c{n}.2"]} if sometimes(dice, 3) else {}
        card |= {"provider": dice.choice(["n0", "n1"])} if nested else {}
        host["cards"].append(card)
    return host


def groups(dice):
    policy = dice.choice(
        ["affinity", "anti-affinity", "partition"] * 3 + ["host-affinity", "host-anti-affinity"]
    )
    group = {
        "policy": policy,
        "hard": not sometimes(dice, 6),
        "scope": dice.choice(["host", "rack"]),
    }
    if policy.startswith("host-"):
        group |= {"scope": "host", "labels": {"rack": "r1"}}
    if policy == "affinity" and sometimes(dice, 3):
        group["expect"] = {"members": 3}
    return group | ({"max_per_domain": dice.randint(1, 2)} if policy == "anti-affinity" else {})


def sizes(dice):
    profiles = dice.choices("sml", k=dice.randint(1, 2)) if sometimes(dice, 2) else []
    return {
        "resources": {"VCPU": dice.randint(1, 3), "MEMORY_MB": dice.randint(0, 3)},
        "devices": [{"profile": profile, "count": count} for profile, count in Counter(profiles).items()],
    }


def claims(dice, oracle, nested):
    spec = sizes(dice)
    spec["groups"] = dice.sample(GROUPS, dice.choice([0, 1, 1, 2]))
    split = [name for name in spec["groups"] if oracle.groups[name]["policy"] == "partition"]
    spec["partitions"] = {name: dice.choice("xy") for name in split}
    spec["traits"] = ["FAST"] if sometimes(dice, 8) else []
    spec["host"] = dice.choice(sorted(oracle.hosts)) if sometimes(dice, 8) else None
    spec["policy"] = dice.choice(["pack", "spread", "best-fit"])
    if nested:
        kinds = [
            {"resources": {"VCPU": 1}},
            {"resources": {"CUSTOM_BW": 1}},
            {"resources": {"CUSTOM_BW": 2}},
            {"resources": {"VCPU": 1}, "devices": [{"profile": "m", "count": 1}]},
            {"traits": ["NUMA"]},
        ]
        spec["parts"] = {f"p{n}": part for n, part in enumerate(dice.choices(kinds, k=dice.randint(0, 3)))}
        spec["isolate"] = sometimes(dice, 2)
        if len(spec["parts"]) > 1 and sometimes(dice, 2):
            spec["same_subtree"] = [dice.sample(sorted(spec["parts"]), dice.randint(2, len(spec["parts"])))]
    return spec


class History:
    """Drives Earmark, and keeps the oracle's world from what Earmark's answers show."""

    def __init__(self, dice, nested):
        self.dice, self.nested = dice, nested
        count = self.dice.randint(1, 2) if nested else self.dice.randint(2, 4)
        self.oracle = Oracle(
            {f"h{n}": hosts(self.dice, nested) for n in range(count)},
            {name: groups(self.dice) for name in GROUPS},
        )
        self.client = MemoryLedger().client
        for name, spec in self.oracle.hosts.items():
            self.client.put_host(name, spec)
        for name, spec in self.oracle.groups.items():
            self.client.put_group(name, spec)
        self.specs, self.resizes, self.world = {}, {}, []

    def step(self):
        steps = [self.claim] * 3 + [self.close_host] * sometimes(self.dice, 3)
        steps += [self.release] if self.world else []
        steps += [self.move] * 2 if any(not vm["move"] for vm in self.world) else []
        steps += [self.end_move] if any(vm["move"] for vm in self.world) else []
        self.dice.choice(steps)()
        views = list(self.client.claims())
        self.world = [self.vm_of(view) for view in views]
        assert self.oracle.faults(self.world) == []
        assert [violation for violation in self.client.violations() if violation.hard] == []
        held = {
            (view.name, end.host, d.card, d.uuid, d.address)
            for view in views
            for end in (view, view.move)
            if end
            for d in end.devices
        }
        assert len({(host, uuid) for _, host, _, uuid, _ in held}) == len(held)
        addresses = [(host, address) for _, host, _, _, address in held if address]
        assert len(addresses) == len(set(addresses))

    def vm_of(self, view):
        spec = self.specs[view.name]
        ends = [self.end_of(view, spec)]
        ends += [self.end_of(view.move, self.resizes.get(view.name, spec))] if view.move else []
        return {"name": view.name, "spec": spec, "ends": ends, "move": view.move and view.move.id}

    def end_of(self, view, spec):
        amounts = Counter({(p, c): n for p, some in view.allocations.items() for c, n in some.items()})
        end = {
            "host": view.host,
            "amounts": amounts,
            "devices": tuple(sorted((d.card, d.profile, d.start) for d in view.devices)),
        }
        assert end in self.oracle.ends_for({**spec, "host": None}, view.host), "not what was asked for"
        return end

    def claim(self):
        batch = [claims(self.dice, self.oracle, self.nested)]
        for _ in range(self.dice.choice([0, 0, 1] if self.nested else [0, 0, 1, 2])):
            batch.append(
                batch[-1] if sometimes(self.dice, 2) else claims(self.dice, self.oracle, self.nested)
            )
        named = [(f"vm{len(self.specs) + n}", spec) for n, spec in enumerate(batch)]
        self.specs.update(named)
        try:
            views = self.client.claim_all({"name": name, **spec} for name, spec in named)
        except NoFit as refusal:
            self.check_refusal(refusal)
            assert not self.oracle.can_add(self.world, named), "refused, though it fits"
        else:
            for view, spec in zip(views, batch, strict=True):
                assert self.oracle.state[view.host] == "up"
                assert spec["host"] in (None, view.host)

    def move(self):
        vm = self.dice.choice([vm for vm in self.world if not vm["move"]])
        size = sizes(self.dice) if sometimes(self.dice, 3) else {}
        spec = vm["spec"] | size
        resizes = spec != vm["spec"]
        targets = [host for host in self.oracle.hosts if resizes or host != vm["ends"][0]["host"]]
        target = self.dice.choice([None, None, *targets])
        try:
            view = self.client.move(vm["name"], {"host": target, **size})
        except NoFit as refusal:
            self.check_refusal(refusal)
            assert not self.oracle.can_move(self.world, vm, spec, target, resizes), (
                "refused, though it can move"
            )
        else:
            self.resizes[vm["name"]] = spec
            assert target in (None, view.move.host)
            assert resizes or view.move.host != view.host

    def end_move(self):
        move = self.dice.choice(sorted({vm["move"] for vm in self.world if vm["move"]}))
        names, confirm = [vm["name"] for vm in self.world if vm["move"] == move], sometimes(self.dice, 2)
        (self.client.confirm_move if confirm else self.client.revert_move)(self.dice.choice(names))
        for name in names:
            spec = self.resizes.pop(name, self.specs[name])
            self.specs[name] = spec if confirm else self.specs[name]
            assert self.client.get_claim(name).move is None

    def release(self):
        self.client.release(self.dice.choice(self.world)["name"])

    def close_host(self):
        host = self.dice.choice(sorted(self.oracle.hosts))
        if self.oracle.state[host] != "down":
            self.oracle.state[host] = self.dice.choice(["cordoned", "down", "up"])
            self.client.update_host(host, state=self.oracle.state[host])

    def check_refusal(self, refusal):
        assert refusal.reasons
        assert refusal.hint
        assert len(list(self.client.claims())) == len(self.world)


@pytest.mark.parametrize("nested", [False, True], ids=["flat", "nested"])
@SEEDED
@given(dice=st.randoms(use_true_random=True))
def test_grants_are_valid_and_refusals_are_true(nested, dice):
    history = History(dice, nested)
    for _ in range(8 if nested else 14):
        history.step()

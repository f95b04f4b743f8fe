"""Random small fleets and histories, with every grant and every refusal held against the oracle."""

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
    "mixed": {
        "slots": 6,
        "profiles": {
            "s": {"size": 1, "starts": [0, 2, 3, 5], "max": 3},
            "m": {"size": 2, "starts": [0, 1, 4]},
            "l": {"size": 3, "starts": [0, 3]},
        },
    },
}
GROUPS = ("a", "b", "c")


def sometimes(draw, one_in):
    return draw(st.integers(1, one_in)) == one_in


@st.composite
def hosts(draw, nested):
    memory = {
        "total": draw(st.integers(3, 8)),
        "reserved": 1,
        "allocation_ratio": draw(st.sampled_from([1.0, 1.5])),
    }
    host = {
        "resources": {"VCPU": draw(st.integers(2, 6)), "MEMORY_MB": memory},
        "traits": draw(st.sampled_from([["FAST"], []])),
        "labels": draw(st.sampled_from([{"rack": "r1"}, {"rack": "r2"}, {"rack": "r1"}, {}])),
        "cards": [],
    }
    if nested:
        host["children"] = {
            f"n{n}": {
                "resources": {"VCPU": draw(st.integers(1, 3))},
                "traits": ["NUMA"],
                "children": {
                    f"n{n}nic{nic}": {"resources": {"CUSTOM_BW": draw(st.integers(2, 3))}}
                    for nic in range(draw(st.integers(0, 2)))
                },
            }
            for n in range(2)
        }
    for n in range(draw(st.integers(0, 2))):
        mode = draw(st.sampled_from(list(LAYOUTS)))
        card = {"address": f"c{n}", "model": "X", "mode": mode, "layout": LAYOUTS[mode]}
        card["caps"] = {"s": 1} if sometimes(draw, 4) else {}
        card |= {"vfs": [f"c{n}.1", f"c{n}.2"]} if sometimes(draw, 3) else {}
        card |= {"provider": draw(st.sampled_from(["n0", "n1"]))} if nested else {}
        host["cards"].append(card)
    return host


@st.composite
def groups(draw):
    policy = draw(
        st.sampled_from(
            ["affinity", "anti-affinity"] * 3 + ["partition", "host-affinity", "host-anti-affinity"]
        )
    )
    group = {
        "policy": policy,
        "hard": not sometimes(draw, 6),
        "scope": draw(st.sampled_from(["host", "rack"])),
    }
    if policy.startswith("host-"):
        group |= {"scope": "host", "labels": {"rack": "r1"}}
    if policy == "affinity" and sometimes(draw, 3):
        group["expect"] = {"members": 3}
    return group | ({"max_per_domain": draw(st.integers(1, 2))} if policy == "anti-affinity" else {})


@st.composite
def sizes(draw):
    profiles = draw(st.lists(st.sampled_from("sml"), max_size=2)) if sometimes(draw, 2) else []
    return {
        "resources": {"VCPU": draw(st.integers(1, 3)), "MEMORY_MB": draw(st.integers(0, 3))},
        "devices": [{"profile": profile, "count": count} for profile, count in Counter(profiles).items()],
    }


@st.composite
def claims(draw, oracle, nested):
    spec = draw(sizes())
    spec["groups"] = draw(st.lists(st.sampled_from(GROUPS), max_size=2, unique=True))
    split = [name for name in spec["groups"] if oracle.groups[name]["policy"] == "partition"]
    spec["partitions"] = {name: draw(st.sampled_from("xy")) for name in split}
    spec["traits"] = ["FAST"] if sometimes(draw, 8) else []
    spec["host"] = draw(st.sampled_from(sorted(oracle.hosts))) if sometimes(draw, 8) else None
    spec["policy"] = draw(st.sampled_from(["pack", "spread", "best-fit"]))
    if nested:
        kinds = [
            {"resources": {"VCPU": 1}},
            {"resources": {"CUSTOM_BW": 1}},
            {"resources": {"CUSTOM_BW": 2}},
            {"resources": {"VCPU": 1}, "devices": [{"profile": "m", "count": 1}]},
            {"traits": ["NUMA"]},
        ]
        spec["parts"] = {
            f"p{n}": part for n, part in enumerate(draw(st.lists(st.sampled_from(kinds), max_size=3)))
        }
        spec["isolate"] = draw(st.booleans())
        if len(spec["parts"]) > 1 and draw(st.booleans()):
            spec["same_subtree"] = [
                draw(st.lists(st.sampled_from(sorted(spec["parts"])), min_size=2, unique=True))
            ]
    return spec


class History:
    """Drives Earmark, and keeps the oracle's world from what Earmark's answers show."""

    def __init__(self, data, nested):
        self.draw, self.nested = data.draw, nested
        count = self.draw(st.integers(1, 2) if nested else st.integers(2, 4))
        self.oracle = Oracle(
            {f"h{n}": self.draw(hosts(nested)) for n in range(count)},
            {name: self.draw(groups()) for name in GROUPS},
        )
        self.client = MemoryLedger().client
        for name, spec in self.oracle.hosts.items():
            self.client.put_host(name, spec)
        for name, spec in self.oracle.groups.items():
            self.client.put_group(name, spec)
        self.specs, self.resizes, self.world = {}, {}, []

    def step(self):
        steps = [self.claim] * 3 + [self.close_host] * sometimes(self.draw, 3)
        steps += [self.release] if self.world else []
        steps += [self.move] * 2 if any(not vm["move"] for vm in self.world) else []
        steps += [self.end_move] if any(vm["move"] for vm in self.world) else []
        self.draw(st.sampled_from(steps))()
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
        batch = [self.draw(claims(self.oracle, self.nested))]
        for _ in range(self.draw(st.sampled_from([0, 0, 1] if self.nested else [0, 0, 1, 2]))):
            batch.append(
                batch[-1] if self.draw(st.booleans()) else self.draw(claims(self.oracle, self.nested))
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
        vm = self.draw(st.sampled_from([vm for vm in self.world if not vm["move"]]))
        size = self.draw(sizes()) if sometimes(self.draw, 3) else {}
        spec = vm["spec"] | size
        resizes = spec != vm["spec"]
        targets = [host for host in self.oracle.hosts if resizes or host != vm["ends"][0]["host"]]
        target = self.draw(st.sampled_from([None, None, *targets]))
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
        move = self.draw(st.sampled_from(sorted({vm["move"] for vm in self.world if vm["move"]})))
        names, confirm = [vm["name"] for vm in self.world if vm["move"] == move], self.draw(st.booleans())
        (self.client.confirm_move if confirm else self.client.revert_move)(self.draw(st.sampled_from(names)))
        for name in names:
            spec = self.resizes.pop(name, self.specs[name])
            self.specs[name] = spec if confirm else self.specs[name]
            assert self.client.get_claim(name).move is None

    def release(self):
        self.client.release(self.draw(st.sampled_from(self.world))["name"])

    def close_host(self):
        host = self.draw(st.sampled_from(sorted(self.oracle.hosts)))
        if self.oracle.state[host] != "down":
            self.oracle.state[host] = self.draw(st.sampled_from(["cordoned", "down", "up"]))
            self.client.update_host(host, state=self.oracle.state[host])

    def check_refusal(self, refusal):
        assert refusal.reasons
        assert refusal.hint
        assert len(list(self.client.claims())) == len(self.world)


@pytest.mark.parametrize("nested", [False, True], ids=["flat", "nested"])
@SEEDED
@given(data=st.data())
def test_grants_are_valid_and_refusals_are_true(nested, data):
    history = History(data, nested)
    for _ in range(8 if nested else 14):
        history.step()

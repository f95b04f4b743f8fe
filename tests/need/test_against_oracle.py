"""Every grant and refusal on small random fabrics, held against trying everything."""

import os
import random
from collections import Counter
from itertools import product

import pytest

from earmark import NoFit
from tests.need import random_fleets as fleets
from tests.support.memory import MemoryLedger

SEEDS = 3000 if os.environ.get("FULL") else 30


class History:
    def __init__(self, seed):
        self.dice = random.Random(seed)
        self.client = MemoryLedger().client
        self.hosts = {f"h{n}": fleets.host(self.dice) for n in range(self.dice.randint(1, 3))}
        self.asked = {}
        self.serial = 0
        for name, spec in self.hosts.items():
            self.client.put_host(name, spec)

    def usage(self, but=None):
        usage = dict.fromkeys(self.hosts, (0, frozenset()))
        for claim in self.client.claims():
            if claim.name != but:
                vcpus, cards = usage[claim.host]
                usage[claim.host] = vcpus + claim.resources["VCPU"], cards | {d.card for d in claim.devices}
        return usage

    def choices_at(self, end, usage, spec):
        """The choices under which a claim's cards are right."""
        cards = {device.card for device in end.devices}
        ways = fleets.ways(self.hosts[end.host], usage[end.host], spec)
        profiles = [device.profile for device in end.devices]
        return {c for c, some in ways if some == cards and [p for p, n in c for _ in range(n)] == profiles}

    def claim(self):
        usage = self.usage()
        count = self.dice.choice([1, 1, 2, 3])
        specs = {f"vm{self.serial + n}": fleets.claim(self.dice) for n in range(count)}
        self.serial += count
        try:
            claims = self.client.claim_all([{"name": name, **spec} for name, spec in specs.items()])
        except NoFit as refusal:
            assert not fleets.all_fit(self.hosts, usage, list(specs.values())), refusal.detail
            return f"refused {count}"
        self.asked |= specs
        for claim in claims:
            assert self.choices_at(claim, self.usage(but=claim.name), specs[claim.name])
        if count == 1:
            (spec,) = specs.values()
            possible = {
                c for name, host in self.hosts.items() for c, _ in fleets.ways(host, usage[name], spec)
            }
            best = next(c for c in product(*map(fleets.alternatives, spec["devices"])) if c in possible)
            assert best in self.choices_at(claims[0], usage, spec)
        return f"granted {count}"

    def resize(self):
        name = self.dice.choice(sorted(self.asked))
        spec = fleets.claim(self.dice)
        usage = self.usage(but=name)
        before = self.client.get_claim(name)
        if spec["resources"] == before.resources:
            return "nothing"
        try:
            move = self.client.move(name, spec).move
        except NoFit as refusal:
            assert not fleets.all_fit(self.hosts, usage, [spec]), refusal.detail
            return "resize refused"
        assert self.choices_at(move, usage, spec)
        self.client.confirm_move(name)
        return "resized"

    def release(self):
        name = self.dice.choice(sorted(self.asked))
        self.client.release(name)
        del self.asked[name]
        return "released"

    def count(self):
        spec = fleets.claim(self.dice)
        answer = self.client.capacity({"shape": spec})
        usage = self.usage()
        most = 0
        for name, host in self.hosts.items():
            most += sum(fleets.all_fit({name: host}, usage, [spec] * n) for n in range(1, 5))
        assert answer.count == most if answer.exact else answer.count <= most
        return "counted"


def test_grants_refusals_and_counts_are_right():
    tally = Counter()
    for seed in range(SEEDS):
        history = History(seed)
        for _ in range(12):
            steps = (
                [history.claim] * 3
                + [history.count]
                + [history.resize, history.release] * bool(history.asked)
            )
            try:
                tally[history.dice.choice(steps)()] += 1
            except AssertionError as error:
                pytest.fail(f"Seed {seed}: {error}")
        assert history.client.violations() == []
    assert set(tally) >= {"granted 1", "granted 2", "refused 1", "refused 3", "resized", "resize refused"}

"""Random calls at random microversions get the same statuses, codes and bodies from both services."""

import os
import random
import uuid

import pytest

from earmark.openstack.placement.inventories import inventory_from
from suites.openstack.placement.service import canonical

CALLS = 500
CLASSES = ["VCPU", "DISK_GB", "CUSTOM_A"]
TRAITS = ["HW_CPU_X86_AVX2", "STORAGE_DISK_SSD", "CUSTOM_A"]
HEADERS = ("openstack-api-version", "cache-control")


class Caller:
    """Makes up calls on a few names, so that most of them meet something that an earlier call made."""

    def __init__(self, seed, service):
        self.random, self.service = random.Random(seed), service
        self.providers, self.consumers, self.aggregates = (
            [str(uuid.UUID(int=self.random.getrandbits(128), version=4)) for _ in range(n)] for n in (4, 4, 2)
        )

    def next(self):
        version = self.random.choice([39, self.random.randint(0, 39), self.random.randint(12, 39)])
        kinds = [
            self.provider,
            self.inventory,
            self.tags,
            self.term,
            self.allocate,
            self.read,
            self.remove,
            self.reshape,
        ]
        (kind,) = self.random.choices(kinds, [3, 4, 2, 1, 7, 6, 1, 2])
        method, path, body = kind(version, self.random.choice(self.providers))
        if isinstance(body, dict) and self.random.random() < 0.03:
            body["stray"] = 1
        return method, path, body, version

    def some(self, names, chance=0.6):
        return [name for name in names if self.random.random() < chance]

    def generation(self, provider):
        current = self.service.send("GET", f"/resource_providers/{provider}").json().get("generation", 0)
        return {"resource_provider_generation": current - (self.random.random() < 0.1)}

    def stock_of(self):
        choose = self.random.choice
        return {
            "total": choose([2, 8, 16]),
            "reserved": choose([0, 0, 0, 1, 2]),
            "allocation_ratio": choose([1, 1.5]),
        } | choose([{}] * 12 + [{"min_unit": 2}, {"max_unit": 3}, {"step_size": 2}, {"reserved": 3}])

    def provider(self, version, provider):
        rng = self.random
        body = {"name": provider if rng.random() < 0.8 else rng.choice(self.providers)}
        if version >= 14 and rng.random() < 0.5:
            body["parent_provider_uuid"] = rng.choice([None, *self.providers])
        if rng.random() < 0.5:
            return "POST", "/resource_providers", body | {"uuid": provider}
        return "PUT", f"/resource_providers/{provider}", body

    def inventories(self, provider):
        return self.generation(provider) | {
            "inventories": {c: self.stock_of() for c in self.some(CLASSES, 0.8)}
        }

    def inventory(self, version, provider):
        path, name = f"/resource_providers/{provider}/inventories", self.random.choice(CLASSES)
        return self.random.choice([
            ("PUT", path, self.inventories(provider)),
            ("POST", path, self.stock_of() | {"resource_class": name}),
            ("PUT", f"{path}/{name}", self.stock_of() | self.generation(provider)),
        ])  # fmt: skip

    def tags(self, version, provider):
        path, generation = f"/resource_providers/{provider}", self.generation(provider)
        aggregates = self.some(self.aggregates)
        if version >= 19:
            aggregates = generation | {"aggregates": aggregates}
        return self.random.choice([
            ("PUT", f"{path}/traits", generation | {"traits": self.some(TRAITS)}),
            ("PUT", f"{path}/aggregates", aggregates),
        ])  # fmt: skip

    def term(self, version, provider):
        old, new = self.random.choices(["CUSTOM_A", "CUSTOM_A", "CUSTOM_B", "VCPU"], k=2)
        return self.random.choice([
            ("PUT", f"/traits/{old}", None),
            ("POST", "/resource_classes", {"name": new}),
            ("PUT", f"/resource_classes/{old}", {"name": new} if version < 7 else None),
        ])  # fmt: skip

    def amounts(self, provider):
        """Never one that is held against the inventory's limits, which only Earmark takes again."""
        name, amount = self.random.choice(CLASSES), self.random.randint(1, 5)
        path = f"/resource_providers/{provider}"
        held = self.service.send("GET", f"{path}/allocations").json().get("allocations", {})
        if any(entry["resources"].get(name) == amount for entry in held.values()):
            inventory = inventory_from(self.service.must("GET", f"{path}/inventories/{name}"))
            if not inventory.allows(amount):
                return self.amounts(provider)
        return {name: amount}

    def consumer(self, version, consumer):
        rng, held = self.random, self.service.must("GET", f"/allocations/{consumer}")
        known = [p["uuid"] for p in self.service.must("GET", "/resource_providers")["resource_providers"]]
        among = sorted(known) if rng.random() < 0.9 else self.providers
        chosen = rng.sample(among, min(rng.choice([1, 1, 1, 1, 2, 0]), len(among)))
        taken = {
            p: {"resources": self.amounts(p) | (self.amounts(p) if rng.random() < 0.2 else {})}
            for p in chosen
        }
        listed = [{"resource_provider": {"uuid": provider}} | entry for provider, entry in taken.items()]
        fields = [
            (0, "allocations", taken if version >= 12 else listed),
            (8, "project_id", rng.choice("pq")),
            (8, "user_id", rng.choice("uv")),
            (28, "consumer_generation", held.get("consumer_generation") if rng.random() < 0.9 else 99),
            (38, "consumer_type", rng.choice(["INSTANCE", "MIGRATION"])),
        ]
        return {key: value for first, key, value in fields if version >= first}

    def several(self, version):
        chosen = self.random.sample(self.consumers, self.random.choice([0, 1, 2, 2, 2, 3]))
        return {consumer: self.consumer(version, consumer) for consumer in chosen}

    def allocate(self, version, provider):
        if self.random.random() < 0.2:
            return "POST", "/allocations", self.several(version)
        consumer = self.random.choice(self.consumers)
        return "PUT", f"/allocations/{consumer}", self.consumer(version, consumer)

    def reshape(self, version, provider):
        inventories = {p: self.inventories(p) for p in (provider, *self.some(self.providers, 0.1))}
        return "POST", "/reshaper", {"inventories": inventories, "allocations": self.several(version)}

    def read(self, version, provider):
        choose, own = self.random.choice, f"/resource_providers/{provider}"
        below = choose(
            ["", "/inventories", "/inventories/VCPU", "/usages", "/allocations", "/traits", "/aggregates"]
        )
        tests = [f"in_tree={provider}", f"name={provider}", f"uuid={provider}"]
        tests.append(f"resources={choose(CLASSES)}:3")
        tests += [
            f"{key}={choose(['', '!'])}{choose(names)}"
            for key, names in (("required", TRAITS), ("required", TRAITS), ("member_of", self.aggregates))
        ]
        owner = self.some(["&user_id=u", f"&consumer_type={choose(['all', 'unknown', 'INSTANCE'])}"], 0.3)
        return "GET", choose([
            own + below, own + below, f"/allocations/{choose(self.consumers)}",
            f"/resource_providers?{'&'.join(self.some(tests, 0.3))}", f"/usages?project_id=p{''.join(owner)}",
            choose(["/traits?associated=true", "/traits?name=startswith:CUSTOM", "/resource_classes"]),
        ]), None  # fmt: skip

    def remove(self, version, provider):
        own = f"/resource_providers/{provider}"
        return "DELETE", self.random.choice([
            own, f"{own}/inventories", f"{own}/inventories/VCPU", f"{own}/traits", "/traits/CUSTOM_A",
            "/resource_classes/CUSTOM_A", f"/allocations/{self.random.choice(self.consumers)}",
        ]), None  # fmt: skip


def essence(response):
    """All that a client can rely on. An error's `detail` is for people."""
    body = response.json() if response.content else None
    if response.is_error:
        return response.status_code, body["errors"][0].get("code")
    location = response.headers.get("location", "").partition(str(response.url.port))[2]
    return response.status_code, canonical(body), location, [response.headers.get(name) for name in HEADERS]


@pytest.mark.parametrize("seed", range(30 if os.environ.get("FULL") else 2))
def test_the_answers_are_stocks(both, seed):
    stock, earmark = both
    caller, granted = Caller(seed, earmark), 0
    for provider in caller.providers[:2]:
        for service in both:
            service.must("POST", "/resource_providers", {"name": provider, "uuid": provider})
    for _ in range(CALLS):
        call = caller.next()
        answer, expected = earmark.send(*call), stock.send(*call, mend=["consumers"])
        assert essence(answer) == essence(expected), (call, answer.text, expected.text)
        granted += call[0] == "PUT" and call[1].startswith("/allocations") and answer.is_success
    assert granted >= 5

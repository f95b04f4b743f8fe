"""Seeded nested fleets with sharing providers and usage, and queries for candidates on them."""

import random
import uuid

from earmark.core.model import SHARING_TRAIT

CLASSES = ["VCPU", "MEMORY_MB", "DISK_GB", "VGPU", "CUSTOM_WIDGET"]
TRAITS = ["HW_CPU_X86_AVX2", "STORAGE_DISK_SSD", "CUSTOM_GOLD"]


class RandomCloud:
    """With `nested_sharing`, sharing providers may be above or below others."""

    def __init__(self, seed, *, nested_sharing=False):
        self.random = random.Random(seed)
        self.aggregates = [self.uuid() for _ in range(3)]
        self.providers = {}
        self.nested_sharing = nested_sharing
        depth = self.random.choice([0, 1, 2, 2, 2])
        for _ in range(self.random.randint(2, 3)):
            self.add(None, depth)
        self.copy_first_host()
        for _ in range(self.random.choice([0, 1, 2, 3])):
            self.add(None, 0, shares=True)

    def uuid(self):
        return str(uuid.UUID(int=self.random.getrandbits(128), version=4))

    def some(self, names, chance):
        return [name for name in names if self.random.random() < chance]

    def add(self, parent, depth, shares=False):
        rng, own = self.random, self.uuid()
        shares = shares or (self.nested_sharing and rng.random() < 0.3)
        self.providers[own] = {
            "parent": parent,
            "inventories": {name: self.inventory() for name in self.some(CLASSES, 0.55)},
            "traits": self.some(TRAITS, 0.5) + [SHARING_TRAIT] * shares,
            "aggregates": self.some(self.aggregates, 0.6 if shares else 0.35),
        }
        for _ in range(rng.randint(1, 2) if depth else 0):
            child = self.add(own, rng.randint(0, depth - 1))
            # Twins are what the search takes short cuts over.
            if rng.random() < 0.3:
                self.providers[self.uuid()] = self.providers[child]
        return own

    def copy_first_host(self):
        """Like hosts are searched only once."""
        copies = {next(iter(self.providers)): self.uuid()}
        for own, provider in list(self.providers.items()):
            if own in copies or provider["parent"] in copies:
                copy = copies.setdefault(own, self.uuid())
                self.providers[copy] = provider | {"parent": copies.get(provider["parent"])}

    def sharers(self):
        return [provider for provider in self.providers.values() if SHARING_TRAIT in provider["traits"]]

    def inventory(self):
        choose = self.random.choice
        return {
            "total": choose([2, 3, 4, 8, 16]),
            "reserved": choose([0, 0, 0, 1, 2]),
            "allocation_ratio": choose([1.0, 1.0, 1.0, 1.5, 0.75]),
            "min_unit": choose([1] * 7 + [2]),
            "max_unit": choose([100] * 5 + [2, 3]),
            "step_size": choose([1] * 7 + [2]),
        }

    def calls(self):
        """(method, path, body) that build it."""
        yield "PUT", "/resource_classes/CUSTOM_WIDGET", None
        yield "PUT", "/traits/CUSTOM_GOLD", None
        for own, provider in self.providers.items():
            body = {"uuid": own, "name": own, "parent_provider_uuid": provider["parent"]}
            yield "POST", "/resource_providers", body
            for generation, what in enumerate(
                w for w in ("inventories", "traits", "aggregates") if provider[w]
            ):
                body = {what: provider[what], "resource_provider_generation": generation}
                yield "PUT", f"/resource_providers/{own}/{what}", body

    def query(self):
        """A version, and a query string in a form that it knows."""
        rng = self.random
        version = rng.choice([39, 39, rng.randint(25, 39), rng.randint(10, 39)])
        prefix = rng.choice(["_G", "_G", ""]) if version >= 33 else ""
        names = [f"{prefix}{n}" for n in range(1, rng.choice([1, 2, 2, 3, 3, 4]))] if version >= 25 else []
        asked = {name: self.resources(2) for name in names}
        if len(names) > 1 and rng.random() < 0.4:
            asked[names[1]] = asked[names[0]]
        if not names or rng.random() < 0.6:
            asked[""] = self.resources(3)
        pairs = []
        for name, resources in asked.items():
            pairs += [(f"resources{name}", resources), *self.filters(name, version)]
        if version >= 35 and rng.random() < 0.2:
            traits = rng.sample([*TRAITS, SHARING_TRAIT], rng.choice([1, 1, 2]))
            pairs.append(("root_required", ",".join(rng.choice(["", "!"]) + trait for trait in traits)))
        if version >= 36:
            bare = [name for name, chance in (("_TOP", 0.25), ("_SIDE", 0.05)) if rng.random() < chance]
            pairs += self.subtrees(names, bare, version)
            names += bare
        if version >= 25 and rng.random() < (0.98 if len(names) > 1 else 0.4):
            pairs.append(("group_policy", rng.choice(["none", "isolate"])))
        if rng.random() < 0.15:
            pairs += self.mistakes([*asked], version)
        rng.shuffle(pairs)
        return version, "&".join(f"{key}={value}" for key, value in pairs)

    def resources(self, most):
        chosen = self.random.sample(CLASSES, self.random.choice([1, *range(1, most + 1)]))
        return ",".join(f"{name}:{self.random.choice([1, 1, 1, 2, 2, 2, 3, 4])}" for name in chosen)

    def tests(self, version):
        """Values for `required` and `member_of`."""
        one, other, third = self.random.sample(TRAITS, 3)
        traits = [(17, one), (17, f"{one},{other}"), (22, f"!{third}"), (39, f"in:{one},{other}")]
        one, other, third = self.random.sample(self.aggregates, 3)
        aggregates = [(21, one), (24, other), (21, f"in:{one},{third}"), (32, f"!{third}")]
        aggregates.append((32, f"!in:{other},{third}"))
        forms = (("required", traits), ("member_of", aggregates))
        return [(key, value) for key, values in forms for first, value in values if version >= first]

    def filters(self, name, version):
        yield from ((key + name, value) for key, value in self.some(self.tests(version), 0.07))
        if version >= 31 and self.random.random() < 0.08:
            yield f"in_tree{name}", self.random.choice(list(self.providers))

    def subtrees(self, names, bare, version):
        """The groups in `bare` have no resources."""
        rng = self.random
        for name in bare:
            key, value = rng.choice(self.tests(version))
            yield from [(key + name, value), *self.filters(name, version)]
            yield "same_subtree", ",".join([name, *self.some(names, 0.7)])
        while names and rng.random() < (0.4 if len(names) > 1 else 0.1):
            yield "same_subtree", ",".join(rng.sample(names, rng.randint(min(2, len(names)), len(names))))

    def mistakes(self, names, version):
        """Unknown names, and tests that nothing passes. Which comes first decides the status."""
        wrong = [
            (10, "resources{}", "CUSTOM_UNKNOWN:1"),
            (10, "resources{}", "VCPU:999"),
            (10, "resources{}", "VCPU"),
            (17, "required{}", "CUSTOM_UNKNOWN"),
            (17, "required{}", "HW_NUMA_ROOT"),
            (22, "required{}", "!CUSTOM_UNKNOWN"),
            (21, "member_of{}", self.uuid()),
            (31, "in_tree{}", self.uuid()),
            (35, "root_required", "CUSTOM_UNKNOWN"),
            (35, "root_required", "HW_NUMA_ROOT"),
        ]
        chosen = self.random.choices([(key, value) for first, key, value in wrong if version >= first], k=2)
        return [(key.format(self.random.choice(names)), value) for key, value in chosen]

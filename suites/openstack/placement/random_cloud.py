"""Seeded nested fleets with sharing providers and usage, and queries for candidates on them."""

import random
import uuid

from earmark.model import SHARING_TRAIT

CLASSES = ["VCPU", "MEMORY_MB", "DISK_GB", "VGPU", "CUSTOM_WIDGET"]
TRAITS = ["HW_CPU_X86_AVX2", "STORAGE_DISK_SSD", "CUSTOM_GOLD"]


class RandomCloud:
    """With `nested_sharing`, sharing providers may be below others."""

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
        shares = shares or (self.nested_sharing and parent is not None and rng.random() < 0.3)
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
        """A version, and a query string that it accepts."""
        rng = self.random
        version = rng.choice([39] * 8 + [10, 12, 17, 24, 25, 27, 29, 32, 34, 36])
        names = [f"_G{n}" if version >= 33 else str(n) for n in range(1, rng.choice([1, 2, 2, 3, 3, 4]))]
        names = names if version >= 25 else []
        policy = rng.choice(["none", "isolate"]) if len(names) > 1 or (names and rng.random() < 0.5) else None
        asked = {name: self.resources(CLASSES, 2) for name in names}
        if len(names) > 1 and rng.random() < 0.4:
            asked[names[1]] = asked[names[0]]
        # Unless the policy is `none`, stock sums wrongly where the unnamed group shares a class.
        spare = [c for c in CLASSES if policy == "none" or not any(c in text for text in asked.values())]
        if spare and (not names or rng.random() < 0.6):
            asked[""] = self.resources(spare, 3)
        pairs = [("group_policy", policy)] if policy else []
        for name, resources in asked.items():
            pairs += [(f"resources{name}", resources), *self.filters(name, version)]
        if version >= 35 and rng.random() < 0.2:
            pairs.append(("root_required", rng.choice(["", "!"]) + rng.choice([*TRAITS, SHARING_TRAIT])))
        if version >= 36 and names and policy:
            pairs += self.subtrees(names, version)
        return version, "&".join(f"{key}={value}" for key, value in pairs)

    def resources(self, classes, most):
        chosen = self.random.sample(classes, min(self.random.choice([1, *range(1, most + 1)]), len(classes)))
        return ",".join(f"{name}:{self.random.choice([1, 1, 2, 2, 4])}" for name in chosen)

    def filters(self, name, version):
        rng = self.random
        one, other, third = rng.sample(TRAITS, 3)
        traits = [(17, one), (17, f"{one},{other}"), (22, f"!{third}"), (39, f"in:{one},{other}")]
        one, other, third = rng.sample(self.aggregates, 3)
        aggregates = [(21, one), (24, other), (21, f"in:{one},{third}"), (32, f"!{third}")]
        for key, forms, repeats in (("required", traits, 39), ("member_of", aggregates, 24)):
            values = [value for first, value in forms if version >= first and rng.random() < 0.08]
            yield from ((key + name, value) for value in (values if version >= repeats else values[:1]))
        if version >= 31 and rng.random() < 0.08:
            yield f"in_tree{name}", rng.choice(list(self.providers))

    def subtrees(self, names, version):
        rng = self.random
        if rng.random() < 0.3:
            yield from self.filters("_TOP", version)
            yield "required_TOP", rng.choice([*TRAITS, *TRAITS, f"!{SHARING_TRAIT}"])
            yield "same_subtree", ",".join(["_TOP", *rng.sample(names, rng.randint(1, len(names)))])
        while len(names) > 1 and rng.random() < 0.4:
            yield "same_subtree", ",".join(rng.sample(names, rng.randint(2, len(names))))

"""Gangs that are known to fit, as their fleet is built around a solution. This shares no code with Earmark.

The members are put on hosts first. The groups are then made as strict as that allows, and other claims take
some, or nearly all, of the room that is left.
"""

import random
from collections import Counter
from dataclasses import dataclass, field

# How many of each profile one card holds. The first fixes the card's size.
PER_CARD = {"A100-40C": 1, "A100-20C": 2, "A100-10C": 4, "A100-5C": 8}
RULES = ("rack", "rack", "zone", "sets", "pairs", "none")


@dataclass
class Role:
    vcpu: int
    memory: int
    profile: str | None
    gpus: int
    on_one_node: bool

    def spec(self):
        devices = [{"profile": self.profile, "count": self.gpus}] if self.profile else []
        if self.on_one_node:
            node = {"resources": {"VCPU": self.vcpu}, "devices": devices}
            return {"resources": {"MEMORY_MB": self.memory}, "parts": {"node": node}}
        return {"resources": {"VCPU": self.vcpu, "MEMORY_MB": self.memory}, "devices": devices}


@dataclass
class Host:
    """`cpus` is what each node has free, and `cards` has [node, profile, count] for each card."""

    name: str
    labels: dict
    cpus: list
    memory: int
    cards: list
    size: dict = field(init=False)

    def __post_init__(self):
        cards = [{"address": f"0000:{n + 1:02x}:00.0", "model": "A100-40GB"} for n in range(len(self.cards))]
        self.size = {"resources": {"MEMORY_MB": self.memory}, "cards": cards}
        if len(self.cpus) == 1:
            self.size["resources"]["VCPU"] = self.cpus[0]
            return
        self.size["children"] = {
            f"n{node}": {"resources": {"VCPU": cpus}, "traits": [f"CUSTOM_N{node}"]}
            for node, cpus in enumerate(self.cpus)
        }
        for card, (node, _, _) in zip(cards, self.cards, strict=True):
            card["provider"] = f"n{node}"

    def take(self, role, dice):
        node = dice.randrange(len(self.cpus))
        cards = [list(card) for card in self.cards]
        for _ in range(role.gpus if role.profile else 0):
            usable = [
                card
                for card in cards
                if card[1] in (None, role.profile)
                and card[2] < PER_CARD[role.profile]
                and (card[0] == node or not role.on_one_node)
            ]
            if not usable:
                return False
            card = max(usable, key=lambda card: card[2])
            card[1:] = role.profile, card[2] + 1
        if self.cpus[node] < role.vcpu or self.memory < role.memory:
            return False
        self.cpus[node] -= role.vcpu
        self.memory -= role.memory
        self.cards = cards
        return True

    def filler(self, dice, least):
        """One claim that takes at least this share of what is left, or None if that is nothing."""
        parts = {}
        for node, cpus in enumerate(self.cpus):
            empty = sum(card[0] == node and card[1] is None for card in self.cards)
            part = {"resources": {"VCPU": int(cpus * dice.uniform(least, 1))}}
            if count := round(empty * dice.uniform(least, 1)):
                part["devices"] = [{"profile": "A100-40C", "count": count}]
            parts[f"n{node}"] = part | ({"traits": [f"CUSTOM_N{node}"]} if len(self.cpus) > 1 else {})
        memory = int(self.memory * dice.uniform(least, 1))
        spec = {
            "name": f"on-{self.name}",
            "host": self.name,
            "resources": {"MEMORY_MB": memory},
            "parts": parts,
        }
        return spec if memory else None


@dataclass
class Gang:
    """`fleet` is a body for `apply`, and `claims` a batch that fits it."""

    fleet: dict
    claims: list


def planted(seed, members=None, hosts=None):
    dice = random.Random(seed)
    members = members or dice.choice([4, 8, 12, 17, 24, 40, 64])
    rule = dice.choice(RULES)
    rack_size = max(6, members // dice.choice([1, 2, 4]))
    count = hosts or rack_size * dice.randint(3, 6)
    has_nodes = dice.random() < 0.5
    fleet = [_host(dice, n, rack_size, has_nodes) for n in range(count)]
    roles = [_role(dice, has_nodes) for _ in range(dice.randint(1, 4))]
    seats = _seat(dice, fleet, roles, members, rule)
    groups, claims = _rules(dice, seats, roles, rule)
    # From roomy to nearly exact, and the same in every rack, so that others look as good as the right one.
    least = dice.choice([0, 0.5, 0.9, 0.99])
    homes = {host.labels["rack"] for _, host in seats}
    for host in fleet:
        if host.labels["rack"] not in homes:
            for _ in range(dice.randint(0, 2)):
                host.take(dice.choice(roles), dice)
    fillers = list(filter(None, (host.filler(dice, least) for host in fleet)))
    specs = [{"name": host.name, "labels": host.labels, **host.size} for host in fleet]
    dice.shuffle(claims)
    return Gang({"hosts": specs, "groups": groups, "claims": fillers}, claims)


def _host(dice, number, rack_size, has_nodes):
    nodes = 2 if has_nodes else 1
    rack = number // rack_size
    cards = [[n % nodes, None, 0] for n in range(dice.choice([4, 8, 8]))]
    cpus = [dice.choice([64, 96, 128, 192]) // nodes - dice.randrange(4) for _ in range(nodes)]
    memory = dice.choice([256, 512, 768, 1024]) * 1024 - dice.randrange(8192)
    return Host(f"h{number}", {"rack": f"r{rack}", "zone": f"z{rack // 3}"}, cpus, memory, cards)


def _role(dice, has_nodes):
    profile = dice.choice([None, *PER_CARD, "A100-40C"])
    vcpu = dice.choice([2, 4, 6, 8, 12, 16, 24, 28])
    memory = dice.choice([8, 16, 32, 48, 64, 96]) * 1024
    return Role(vcpu, memory, profile, dice.choice([1, 1, 2, 4]), has_nodes and dice.random() < 0.5)


def _seat(dice, fleet, roles, members, rule):
    """(role, host) for each member that found room in the places that the rule leaves it."""
    racks = sorted({host.labels["rack"] for host in fleet})
    chosen = dice.choice(fleet).labels
    owners = dict(zip(dice.sample(racks, min(len(racks), len(roles))), roles, strict=False))
    places = {
        id(role): [
            host
            for host in fleet
            if (rule not in ("rack", "pairs") or host.labels["rack"] == chosen["rack"])
            and (rule != "zone" or host.labels["zone"] == chosen["zone"])
            and (rule != "sets" or owners.get(host.labels["rack"]) is role)
        ]
        for role in roles
    }
    weights = [dice.choice([1, 4, 16]) for _ in roles]
    seats = []
    for _ in range(8 * members):
        (role,) = dice.choices(roles, weights)
        if len(seats) < members and places[id(role)]:
            host = dice.choice(places[id(role)])
            seats += [(role, host)] if host.take(role, dice) else []
    return seats


def _rules(dice, seats, roles, rule):
    claims = [{"name": f"m{n}", **role.spec(), "groups": []} for n, (role, _) in enumerate(seats)]
    groups = []

    def add(name, members, **spec):
        groups.append({"name": name, **spec})
        for n in members:
            claims[n]["groups"].append(name)

    def spread(name, members, scope):
        domains = Counter(seats[n][1].labels.get(scope, seats[n][1].name) for n in members)
        add(
            name,
            members,
            policy="anti-affinity",
            scope=scope,
            max_per_domain=max(domains.values(), default=1),
        )

    everyone = range(len(seats))
    if rule in ("rack", "pairs", "zone"):
        add("together", everyone, policy="affinity", scope="zone" if rule == "zone" else "rack")
    if rule in ("zone", "none") and dice.random() < 0.7:
        spread("racks", everyone, "rack")
    if rule == "sets":
        add("sets", everyone, policy="partition", scope="rack")
        for claim, (role, _) in zip(claims, seats, strict=True):
            claim["partitions"] = {"sets": f"s{[id(each) for each in roles].index(id(role))}"}
    if rule == "pairs":
        on_host = {}
        for n in everyone:
            on_host.setdefault(seats[n][1].name, []).append(n)
        for name, members in on_host.items():
            add(f"pair-{name}", members[:2], policy="affinity")
    if dice.random() < 0.6:
        spread(
            "hosts",
            everyone if dice.random() < 0.5 else [n for n in everyone if seats[n][0] is roles[0]],
            "host",
        )
    return groups, claims


def faults_in(gang, views):
    """The groups that these granted claims break, by the plain meaning of each policy."""
    labels = {host["name"]: host["labels"] | {"host": host["name"]} for host in gang.fleet["hosts"]}
    hosts = {view.name: view.host for view in views}
    faults = []
    for group in gang.fleet["groups"]:
        members = [claim for claim in gang.claims if group["name"] in claim["groups"]]
        domains = [labels[hosts[claim["name"]]][group.get("scope", "host")] for claim in members]
        if group["policy"] == "affinity":
            holds = len(set(domains)) <= 1
        elif group["policy"] == "anti-affinity":
            holds = max(Counter(domains).values(), default=0) <= group["max_per_domain"]
        else:
            sets = {
                (domain, claim["partitions"]["sets"]) for domain, claim in zip(domains, members, strict=True)
            }
            holds = len(sets) == len(set(domains))
        faults += [] if holds else [group["name"]]
    return faults

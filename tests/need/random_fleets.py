"""Small random hosts with fabrics, requests for their cards, and what is right by trying everything."""

from itertools import combinations, product

MEMORY = {"L4": 24, "L40S": 48, "H100-80GB": 80}
SLICED = {"L4": ("L4-12Q", "L4-24C"), "A100-80GB": ("3g.40gb", "2g.20gb"), "H100-80GB": ("3g.40gb",)}


def host(dice, slices=False):
    """Its sets may nest, overlap or leave cards out. With `slices`, some cards are divided."""
    models = dice.sample(sorted(MEMORY), dice.choice([1, 1, 2]))
    cards = [{"address": f"c{n}", "model": dice.choice(models), "mode": "passthrough"} for n in range(4)]
    if slices and dice.random() < 0.5:
        for card in cards[:3]:
            model = dice.choice(sorted(SLICED))
            card.update(model=model, mode="equal" if model == "L4" else "mig")
    spec = {"resources": {"VCPU": dice.randint(2, 5)}, "cards": cards}
    if dice.random() < 0.8:
        addresses = [card["address"] for card in cards]
        sets = {
            f"s{n}": dice.sample(addresses, dice.choice([1, 1, 2, 2, 3, 4]))
            for n in range(dice.randint(1, 6))
        }
        spec["fabric"] = {"strict": dice.random() < 0.5, "sets": sets}
    return spec


def claim(dice, slices=False):
    profiles = [*MEMORY, *(name for names in SLICED.values() for name in names if slices)]
    devices = []
    for _ in range(dice.choice([1, 1, 1, 2])):
        alternatives = [{"profile": name, "count": dice.randint(1, 2)} for name in dice.sample(profiles, 2)]
        kinds = [
            {"profile": dice.choice(profiles)},
            {"any_of": alternatives},
            {"min_memory_mb": dice.choice([20, 40, 80]) * 1024},
        ]
        device = dice.choice(kinds) | {"count": dice.choice([1, 1, 2, 2, 3]), "linked": dice.random() < 0.4}
        devices.append(device | ({"models": dice.sample(sorted(MEMORY), 2)} if dice.random() < 0.2 else {}))
    return {"resources": {"VCPU": dice.randint(1, 2)}, "devices": devices}


def alternatives(device):
    """For whole cards only, the preferred first."""
    if "any_of" in device:
        pairs = [(each["profile"], each["count"]) for each in device["any_of"]]
    elif "profile" in device:
        pairs = [(device["profile"], device["count"])]
    else:
        pairs = [
            (name, device["count"]) for name, gib in MEMORY.items() if gib * 1024 >= device["min_memory_mb"]
        ]
    return [pair for pair in pairs if pair[0] in device.get("models", MEMORY)]


def is_allowed(spec, devices, picks):
    """`picks` has the addresses for each entry of `devices`."""
    fabric = spec.get("fabric", {"strict": False, "sets": {}})
    sets = [set(some) for some in fabric["sets"].values()]
    taken = [address for pick in picks for address in pick]
    if len(set(taken)) < len(taken):
        return False
    for device, pick in zip(devices, picks, strict=True):
        if device["linked"] and len(pick) > 1 and not any(set(pick) <= some for some in sets):
            return False
    models = {card["address"]: card["model"] for card in spec["cards"]}
    wired = {models[address] for some in sets for address in some}
    whole = {address for address in taken if models[address] in wired}
    return not (fabric["strict"] and whole) or whole in sets


def ways(spec, used, wanted):
    """Each (choice of profiles, cards) that a host could give, where `used` is its (vCPUs, cards) in use."""
    if used[0] + wanted["resources"]["VCPU"] > spec["resources"]["VCPU"]:
        return
    free = [card for card in spec["cards"] if card["address"] not in used[1]]
    for choice in product(*map(alternatives, wanted["devices"])):
        options = (combinations([c["address"] for c in free if c["model"] == name], n) for name, n in choice)
        for picks in product(*options):
            if is_allowed(spec, wanted["devices"], picks):
                yield choice, frozenset(address for pick in picks for address in pick)


def all_fit(hosts, usage, claims):
    if not claims:
        return True
    for name, spec in hosts.items():
        vcpus, taken = usage[name]
        for cards in {cards for _, cards in ways(spec, usage[name], claims[0])}:
            after = usage | {name: (vcpus + claims[0]["resources"]["VCPU"], taken | cards)}
            if all_fit(hosts, after, claims[1:]):
                return True
    return False

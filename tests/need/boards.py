"""Hosts with fabrics, and short ways to ask for their cards."""

from tests.support.fleets import card, cards, host

H100 = "H100-80GB"
# On NVIDIA's example of an HGX board, the order of the modules is not that of the buses.
BUSES = dict(zip((5, 7, 6, 8, 1, 3, 2, 4), (0x0F, 0x10, 0x41, 0x44, 0x86, 0x87, 0xB8, 0xBB), strict=True))
PARTITIONS = [
    (1, 2, 3, 4, 5, 6, 7, 8),
    (1, 2, 3, 4),
    (5, 6, 7, 8),
    (1, 3),
    (2, 4),
    (5, 7),
    (6, 8),
    *((module,) for module in range(1, 9)),
]


def address(module):
    return f"0000:{BUSES[module]:02x}:00.0"


def modules(claim):
    return sorted(module for module in BUSES for device in claim.devices if device.card == address(module))


def board(**fields):
    sets = {str(at): [address(module) for module in some] for at, some in enumerate(PARTITIONS)}
    whole = [card(H100, bus, mode="passthrough") for bus in BUSES.values()]
    return host(**{"cards": whole, "fabric": {"strict": True, "sets": sets}, **fields})


def bridged(count=4, model="A100-80GB", mode="passthrough", **fields):
    """Pairs of cards: AB, CD and so on."""
    some = cards(count, model, mode=mode)
    names = ("AB", "CD", "EF", "GH")
    sets = {names[at // 2]: [each["address"] for each in some[at : at + 2]] for at in range(0, count, 2)}
    return host(cards=some, fabric={"sets": sets}, **fields)


def whole(count, model, **fields):
    return host(cards=cards(count, model, mode="passthrough"), **fields)


def asking(vcpu=1, **device):
    return {"resources": {"VCPU": vcpu}, "devices": [device]}


def profiles(claim):
    return [device.profile for device in claim.devices]


def occupy(client, name, taken):
    """Leave a claim on each of these modules of an empty board."""
    claims = [client.claim(f"{name}-{n}", asking(profile=H100) | {"host": name}) for n in range(8)]
    for claim in claims:
        if modules(claim)[0] not in taken:
            client.release(claim.name)

"""A made-up fleet in racks, partly filled, for pictures and for trying the page at size."""

import random

from tests.support.fleets import cards, host, vm

_KINDS = [
    ("a100", host(96, 786432, cards=cards(4)), ["A100-10C", "A100-20C", "A100-40C"]),
    ("mig", host(96, 786432, cards=cards(4, mode="mig")), ["1g.5gb", "2g.10gb", "3g.20gb"]),
    ("l40s", host(64, 524288, cards=cards(2, "L40S", mode="mixed")), ["L40S-6Q", "L40S-12Q", "L40S-24Q"]),
    ("cpu", host(128, 524288), [None]),
]


def racks(hosts, per_rack=32, most_vms=9):
    """A body for `apply`. Each claim is pinned, and the few that do not fit are refused."""
    dice, body = random.Random(7), {"hosts": [], "claims": []}
    for number in range(hosts):
        rack, place = divmod(number, per_rack)
        kind, spec, profiles = _KINDS[rack % len(_KINDS)]
        name = f"{kind}-{rack + 1:02}-{place + 1:02}"
        body["hosts"].append({**spec, "name": name, "labels": {"rack": f"r{rack + 1:02}", "pool": kind}})
        busy = random.Random(rack).uniform(0.25, 1.2)
        for count in range(int(dice.uniform(0.05, 1) * busy * most_vms + 0.5)):
            gpu = dice.choice(profiles)
            size = dice.choice([4, 8] if gpu else [8, 16])
            body["claims"].append(vm(size, size * 4096, gpu, name=f"vm-{number}-{count}", host=name))
    return body

"""Random hosts and claims that care where things are, and what must hold of them, read from the API alone."""

from collections import Counter
from contextlib import suppress

from earmark import Conflict, NoFit
from tests.topology.boards import GPU, NIC, board, guest

VGPU = "T4-4Q"


def random_host(dice):
    model, mode = dice.choice([(GPU, "passthrough"), ("T4", "equal")])
    spec = board(
        dice.choice((2, 4)), dice.randint(1, 5), dice.randint(0, 6), dice.choice((0, 2)), model, mode
    )
    topology = spec["topology"]
    if dice.random() < 0.4:
        del topology["switches"][dice.choice(sorted(topology["switches"]))]
    if dice.random() < 0.3:
        topology["nodes"][0]["cores"].append([40])
    if dice.random() < 0.2:
        topology["nodes"][1]["cards"].pop(0)
    return spec


def random_claim(dice):
    gpus = dice.choice((0, 1, 1, 2, 3))
    spec = guest(dice.randint(1, 8), dice.randint(1, 4), gpus, dice.choice((GPU, VGPU)))
    spec["pinned"] = dice.random() < 0.6
    if dice.random() < 0.5:
        spec["huge_pages"] = "1G"
    if gpus and dice.random() < 0.6:
        spec["near_nic"] = dice.choice(("switch", "node"))
    if dice.random() < 0.15:
        spec["devices"].append({"profile": dice.choice((NIC, f"{NIC}-VF"))})
    return spec


def disturb(dice, client, name):
    """Make a claim, or take one a step further."""
    claims = list(client.claims())
    with suppress(NoFit, Conflict):
        if not claims or dice.random() < 0.55:
            client.claim(name, random_claim(dice))
        elif (claim := dice.choice(claims)).move is not None:
            dice.choice((client.confirm_move, client.revert_move))(claim.name)
        elif dice.random() < 0.3:
            client.release(claim.name)
        else:
            client.move(claim.name, dice.choice(({}, {"resources": random_claim(dice)["resources"]})))


def faults(client):
    claims = list(client.claims())
    for host in client.hosts():
        cpus, pages = Counter(), Counter()
        for claim in claims:
            ends = [end for end in (claim, claim.move) if end and end.host == host.name]
            cpus.update({cpu for end in ends for cell in end.guest.cells for cpu in cell.cpus})
            for node in host.topology.nodes:
                held = (sum(cell.pages for cell in end.guest.cells if cell.node == node.id) for end in ends)
                pages[node.id] += max(held, default=0)
            for end in ends:
                yield from (f"{claim.name}: {fault}" for fault in _misplaced(host.topology, end))
        yield from (f"CPU {cpu} of {host.name} is shared" for cpu, count in cpus.items() if count > 1)
        for node in host.topology.nodes:
            if pages[node.id] > node.huge_pages.get("1G", 0):
                yield f"node {node.id} of {host.name} is over its pages"


def _misplaced(topology, end):
    switches = {card: name for name, cards in topology.switches.items() for card in cards}
    nodes = {card: node.id for node in topology.nodes for card in node.cards}
    for cards in topology.switches.values():
        nodes |= {card: nodes[other] for card in cards for other in cards if other in nodes}
    gpus = [device.card for device in end.devices if device.card not in topology.nics]
    for cell in end.guest.cells:
        cores = [core for core in topology.nodes[cell.node].cores if set(core) & set(cell.cpus)]
        if sorted(cell.cpus) != sorted(cpu for core in cores for cpu in core):
            yield "its cores are not whole"
        if gpus and cell.node not in map(nodes.get, gpus):
            yield "its cell is on a node with none of its GPUs"
    if end.asked.get("pinned") and sum(len(c.cpus) for c in end.guest.cells) < end.asked["resources"]["VCPU"]:
        yield "it has too few CPUs"
    if distance := end.asked.get("near_nic"):
        for gpu, nic in zip(gpus, end.devices[-len(gpus) :], strict=True):
            near = [switches] if distance == "switch" else [switches, nodes]
            if nic.card not in topology.nics or not any(
                places.get(gpu, "none") == places.get(nic.card) for places in near
            ):
                yield "a NIC is far from its GPU"

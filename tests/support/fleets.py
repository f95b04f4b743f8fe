"""Short ways to write hosts and claims."""

from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

from earmark import NoFit


def card(model="A100-40GB", bus=0x41, vfs=0, **fields):
    addresses = [f"0000:{bus:02x}:{(4 + n) // 8:02x}.{(4 + n) % 8}" for n in range(vfs)]
    return {
        "address": f"0000:{bus:02x}:00.0",
        "model": model,
        **({"vfs": addresses} if vfs else {}),
        **fields,
    }


def cards(count, model="A100-40GB", **fields):
    return [card(model, 0x41 + n, **fields) for n in range(count)]


def host(vcpu=64, memory=262144, **fields):
    return {"resources": {"VCPU": vcpu, "MEMORY_MB": memory}, **fields}


def vm(vcpu=1, memory=0, gpu=None, count=1, **fields):
    devices = {"devices": [{"profile": gpu, "count": count}]} if gpu else {}
    return {"resources": {"VCPU": vcpu, "MEMORY_MB": memory}, **devices, **fields}


def add_hosts(client, count, spec=None):
    """h1, h2 and so on."""
    for n in range(1, count + 1):
        client.put_host(f"h{n}", spec or host())


def race(calls):
    """Run the calls at once. Returns (results, refusals); any other error is raised."""
    barrier = Barrier(len(calls))

    def run(call):
        barrier.wait()
        try:
            return call()
        except NoFit as refusal:
            return refusal

    with ThreadPoolExecutor(len(calls)) as pool:
        outcomes = list(pool.map(run, calls))
    return [o for o in outcomes if not isinstance(o, NoFit)], [o for o in outcomes if isinstance(o, NoFit)]

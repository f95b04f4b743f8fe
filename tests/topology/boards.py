"""Hosts with two NUMA nodes, and GPUs that each share a PCIe switch with a NIC."""

GPU = "H100-SXM5-80GB"
NIC = "CX7"


def gpu(number):
    return f"0000:{0x10 + number:02x}:00.0"


def nic(number):
    return f"0000:{0x80 + number:02x}:00.0"


def vf(number, function):
    return f"0000:{0x80 + number:02x}:01.{function}"


def board(gpus=2, cores=4, pages=8, vfs=0, model=GPU, mode="passthrough", **fields):
    """Each node has half of the GPUs, `cores` dedicated cores of two threads, and `pages` of 1 GiB.

    Node 0 has the CPUs from 0 and node 1 those from 100. The first core is reserved and the second shared.
    A thread's sibling is 50 above it.
    """
    nics = [
        {"address": nic(n), "model": NIC, "mode": "vf", "vfs": [vf(n, f) for f in range(vfs)]}
        if vfs
        else {"address": nic(n), "model": NIC, "mode": "passthrough"}
        for n in range(gpus)
    ]
    nodes = [
        {
            "id": node,
            "cards": [name(n) for n in range(gpus) if 2 * n // gpus == node for name in (gpu, nic)],
            "cores": [[first + core, first + core + 50] for core in range(2, 2 + cores)],
            "shared_cpus": f"{first + 1},{first + 51}",
            "reserved_cpus": f"{first},{first + 50}",
            "huge_pages": {"1G": pages},
        }
        for node, first in enumerate((0, 100))
    ]
    return {
        "resources": {"VCPU": 16, "MEMORY_MB": 65536},
        "cards": [*({"address": gpu(n), "model": model, "mode": mode} for n in range(gpus)), *nics],
        "topology": {
            "nodes": nodes,
            "switches": {f"s{n}": [gpu(n), nic(n)] for n in range(gpus)},
            "nics": [nic(n) for n in range(gpus)],
        },
        **fields,
    }


def guest(vcpus=2, gib=1, gpus=0, profile=GPU, **fields):
    devices = [{"profile": profile, "count": gpus}] if gpus else []
    return {"resources": {"VCPU": vcpus, "MEMORY_MB": gib * 1024}, "devices": devices, **fields}


def pinned(vcpus=2, gib=1, gpus=0, **fields):
    return guest(vcpus, gib, gpus, **{"pinned": True, "huge_pages": "1G", **fields})


def cells(end):
    return [(cell.node, cell.cpus, cell.pages) for cell in end.guest.cells]


def cpus(end):
    return [cpu for cell in end.guest.cells for cpu in cell.cpus] if end.guest else []

"""Checks what `earmark replay --out` wrote against the trace. It imports nothing of Earmark's."""

import csv
from collections import defaultdict
from pathlib import Path


def rows(path):
    with Path(path).open(newline="") as file:
        return list(csv.DictReader(file))


def numbers(cell):
    return [int(number) for number in cell.split("|") if number]


def faults_with_groups(hosts, requests, racks, placements):
    """Each rule that a placement broke, and each request that was refused though it fitted at its turn."""
    rack_of, free = {}, {}
    for host, site in zip(rows(hosts), rows(racks), strict=False):
        rack_of[site["host_id"]] = site["rack_id"]
        free[site["host_id"]] = [[int(host[f"CPU{n}"]), int(host[f"RAM{n}"])] for n in (1, 2)]
    placed = {}
    for row in rows(placements):
        if placed.setdefault(row["request"], row) is not row:
            yield f"request {row['request']} is placed twice"
    members = defaultdict(list)
    for turn, vm in enumerate(rows(requests)):
        nodes = int(vm["numa"])
        cpus, memory = int(vm["flavor_vcpus"]) / nodes, int(vm["flavor_ram"]) / nodes
        group, row = members[vm["strategy"], vm["group"]], placed.pop(str(turn), None)
        roomy = {
            host: {at for at, left in enumerate(free[host]) if left[0] >= cpus and left[1] >= memory}
            for host in (free if row is None else [row["host"]])
        }
        if row is None:
            fitting = (h for h in free if len(roomy[h]) >= nodes and _rule_allows(vm, h, group, rack_of))
            if host := next(fitting, None):
                yield f"request {turn} was refused, and fitted {host}"
            continue
        host, chosen = row["host"], numbers(row["numa"])
        if len(set(chosen)) != nodes or not roomy[host].issuperset(chosen):
            yield f"request {turn} does not fit nodes {chosen} of {host}"
        if not _rule_allows(vm, host, group, rack_of):
            yield f"request {turn} breaks {vm['strategy']} on {host}"
        for at in chosen:
            free[host][at] = [free[host][at][0] - cpus, free[host][at][1] - memory]
        if vm["strategy"]:
            group.append((host, vm["domain"]))
    yield from (f"request {name} is not in the trace" for name in placed)


def _rule_allows(vm, host, group, rack_of):
    if vm["strategy"] == "affinity":
        return all(rack_of[other] == rack_of[host] for other, _ in group)
    if vm["strategy"] == "anti-affinity":
        return all(other != host for other, _ in group)
    return all(domain == vm["domain"] or rack_of[other] != rack_of[host] for other, domain in group)


def faults_with_gpus(hosts, requests, placements):
    """Each placement that overfills a host or a GPU, or has the wrong number or model of GPUs."""
    fleet, asked = {row["sn"]: row for row in rows(hosts)}, {row["name"]: row for row in rows(requests)}
    used = defaultdict(int)
    for row in rows(placements):
        host, pod, gpus = fleet[row["host"]], asked[row["request"]], numbers(row["gpus"])
        if len(set(gpus)) != int(pod["num_gpu"]) or any(gpu >= int(host["gpu"]) for gpu in gpus):
            yield f"{pod['name']} has the GPUs {gpus} of {host['sn']}"
        if pod.get("gpu_spec") and host["model"] not in pod["gpu_spec"].split("|"):
            yield f"{pod['name']} is on a {host['model']}"
        draws = [(column, int(pod[column]), int(host[column])) for column in ("cpu_milli", "memory_mib")]
        for what, amount, capacity in (*draws, *((gpu, int(pod["gpu_milli"]), 1000) for gpu in gpus)):
            used[host["sn"], what] += amount
            if used[host["sn"], what] > capacity:
                yield f"{pod['name']} overfills {what} of {host['sn']}"


def gpu_percent(hosts, requests, placements):
    asked = {row["name"]: int(row["num_gpu"]) * int(row["gpu_milli"]) for row in rows(requests)}
    return (
        sum(asked[row["request"]] for row in rows(placements)) / sum(int(h["gpu"]) for h in rows(hosts)) / 10
    )

"""The format of the topology-groups trace: hosts with two NUMA nodes, and VMs in three kinds of group."""

import re

from earmark import limits
from earmark.core.wire.apply import ApplySpec, NamedGroupSpec, NamedHostSpec
from earmark.core.wire.claims import ClaimSpec, PartSpec
from earmark.core.wire.groups import GroupSpec
from earmark.core.wire.hosts import ChildSpec
from earmark.errors import did_you_mean
from earmark.files.tables import Row, Table, column_name
from earmark.tools.replay.trace import NUMA_CHILD, Request, Trace, amount, named_rows

HOST_COLUMNS = ("cpu1", "ram1", "cpu2", "ram2")
REQUEST_COLUMNS = ("flavor_vcpus", "flavor_ram", "numa", "strategy", "group", "domain")
RACK_COLUMNS = ("host_id", "rack_id")

_RACK = "rack"
_MB_IN_GB = 1024
# The one strategy whose rows have a `domain`.
_IN_DOMAINS = "fault_domain"
_RULES = {
    "affinity": GroupSpec(policy="affinity", scope=_RACK),
    "anti_affinity": GroupSpec(policy="anti-affinity"),
    _IN_DOMAINS: GroupSpec(policy="partition", scope=_RACK),
}


def read(hosts: Table, requests: Table, racks: Table | None) -> Trace:
    hosts.require(*HOST_COLUMNS)
    requests.require(*REQUEST_COLUMNS[:3], *(["strategy"] if "group" in requests.headings else []))
    groups: dict[str, NamedGroupSpec] = {}
    asked = []
    for at, row in enumerate(requests.rows):
        spec = _spec(row)
        if (group := _group(row, racks)) is not None:
            spec.groups = [groups.setdefault(group.name, group).name]
            if column_name(row["strategy"]) == _IN_DOMAINS:
                spec.partitions = {group.name: _label(row, "domain")}
        asked.append(Request(row["name"] or str(at), spec, row.place()))
    named = zip(_names_and_labels(hosts, racks), hosts.rows, strict=True)
    return Trace(
        ApplySpec(hosts=[_host(*host, row) for host, row in named], groups=[*groups.values()]), asked
    )


def _names_and_labels(hosts: Table, racks: Table | None) -> list[tuple[str, dict[str, str]]]:
    """Each host's name and labels. No key joins the two tables, so their rows are paired in order."""
    count = len(hosts.rows)
    if racks is None:
        return [(f"host-{at}", {}) for at in range(count)]
    racks.require(*RACK_COLUMNS)
    if len(racks.rows) < count:
        raise racks.header.error(f"There are {len(racks.rows)} rows here, for {count} hosts.")
    paired = Table(racks.header, racks.headings, racks.rows[:count])
    return [(name, {_RACK: _label(row, "rack_id")}) for name, row in named_rows(paired, "host_id")]


def _host(name: str, labels: dict[str, str], row: Row) -> NamedHostSpec:
    nodes = [{"VCPU": amount(row, f"cpu{n}"), "MEMORY_MB": _megabytes(row, f"ram{n}")} for n in (1, 2)]
    children = {f"{NUMA_CHILD}{at}": ChildSpec(resources={**node}) for at, node in enumerate(nodes)}
    return NamedHostSpec(name=name, resources={}, labels=labels, children=children)


def _spec(row: Row) -> ClaimSpec:
    nodes = row.whole_number("numa")
    cpus = amount(row, "flavor_vcpus")
    memory = _megabytes(row, "flavor_ram")
    if nodes not in (1, 2):
        raise row.error("numa", f"Expected 1 or 2, and not {nodes}.")
    if cpus % nodes:
        raise row.error("flavor_vcpus", f"{cpus} CPUs cannot be split evenly over {nodes} nodes.")
    part = PartSpec(resources={"VCPU": cpus // nodes, "MEMORY_MB": memory // nodes})
    return ClaimSpec(parts={f"{NUMA_CHILD}{at}": part for at in range(nodes)}, isolate=nodes > 1)


def _group(row: Row, racks: Table | None) -> NamedGroupSpec | None:
    """Group ids start again for each strategy."""
    strategy = column_name(row["strategy"])
    if not strategy:
        if row["group"]:
            raise row.error("strategy", "A VM in a group needs a strategy.")
        return None
    if (rule := _RULES.get(strategy)) is None:
        advice = did_you_mean(strategy, _RULES) or " Expected affinity, anti-affinity or fault_domain."
        raise row.error("strategy", f"There is no strategy {row['strategy'][:60]!r}.{advice}")
    if rule.scope == _RACK and racks is None:
        raise row.error("strategy", f"{row['strategy']} is a rule about racks. Give them with --racks FILE.")
    return NamedGroupSpec(name=f"{strategy}-{_label(row, 'group')}", policy=rule.policy, scope=rule.scope)


def _megabytes(row: Row, column: str) -> int:
    return amount(row, column, most=limits.AMOUNT // _MB_IN_GB) * _MB_IN_GB


def _label(row: Row, column: str) -> str:
    """An id. A data frame writes the ids of a column with gaps as 7.0, which is the same one as 7."""
    if not row[column]:
        raise row.error(column, "Expected an id, and not nothing.")
    return re.sub(r"^(\d+)[.,]0+$", r"\1", row[column])

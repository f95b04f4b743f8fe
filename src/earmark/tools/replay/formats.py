"""Which format a pair of files is in. The columns of the hosts decide."""

from pathlib import Path

from msgspec.structs import replace

from earmark.errors import InvalidInput
from earmark.files.description import Description
from earmark.files.tables import Table, parse_table, read_table
from earmark.files.text import STANDARD_INPUT, Place, read_text
from earmark.tools.replay import gpu_shares, numa_groups
from earmark.tools.replay.trace import Request, Trace

_GPU_SHARES = set(gpu_shares.HOST_COLUMNS[:3])
_NUMA_GROUPS = set(numa_groups.HOST_COLUMNS)
_LINES_SEARCHED = 64


def read_trace(
    hosts: Path,
    requests: Path,
    racks: Path | None = None,
    *,
    timed: bool = False,
    encoding: str | None = None,
) -> Trace:
    """With `timed`, the requests must say when they arrive and leave."""
    if str(hosts) == STANDARD_INPUT:
        raise InvalidInput("The hosts must be in a file. The requests may come from standard input.")
    table = _published_table(hosts, encoding)
    has_shares = table is not None and not _GPU_SHARES.isdisjoint(table.headings)
    if racks is not None and (table is None or has_shares):
        raise InvalidInput("--racks goes with hosts that have the columns CPU1, RAM1, CPU2 and RAM2.")
    if timed and not has_shares:
        raise InvalidInput("--departures needs a trace with creation_time and deletion_time. Try --churn.")
    if table is None:
        trace = _described(hosts, requests, encoding)
    elif has_shares:
        trace = gpu_shares.read(
            table, read_table(requests, gpu_shares.REQUEST_COLUMNS, encoding), timed=timed
        )
    else:
        rack_table = None if racks is None else read_table(racks, numa_groups.RACK_COLUMNS, encoding)
        trace = numa_groups.read(
            table, read_table(requests, numa_groups.REQUEST_COLUMNS, encoding), rack_table
        )
    if not trace.fleet.hosts:
        raise Place(str(hosts)).error("There are no hosts here.")
    if not trace.requests:
        raise Place(str(requests)).error("There are no requests here.")
    return trace


def _published_table(path: Path, encoding: str | None) -> Table | None:
    """The hosts as a table, if a line near the top has two of the columns of a public trace."""
    text = read_text(path, encoding)
    file = str(path)
    marks = _GPU_SHARES | _NUMA_GROUPS
    if not text.strip():
        raise Place(file).error("The file is empty.")
    for line in text.split("\n", _LINES_SEARCHED)[:_LINES_SEARCHED]:
        try:
            is_header = len(marks.intersection(parse_table(line, file, marks).headings)) > 1
        except InvalidInput:
            continue
        if is_header:
            return parse_table(text, file, (*gpu_shares.HOST_COLUMNS, *numa_groups.HOST_COLUMNS))
    return None


def _described(hosts: Path, requests: Path, encoding: str | None) -> Trace:
    """The files of `earmark apply`."""
    description = Description(encoding)
    for _ in (*description.read(hosts, "hosts"), *description.read(requests, "claims")):
        pass
    spec = description.spec
    # Nothing starts these VMs, so a claim with a ttl would expire at a moment that depends on this machine.
    asked = [
        Request(claim.name, replace(claim, ttl=None), description.place_of("claims", claim.name))
        for claim in spec.claims
    ]
    return Trace(replace(spec, claims=[]), asked, description.located)

"""Every cheap test that a want must pass, kept apart so that a refusal can name each."""

from earmark.model import HOST_SCOPE
from earmark.search import measures, narrowing
from earmark.search.index import HostIndex
from earmark.search.narrowing import EVERY_ROW, Test
from earmark.search.want import Want


def tests_of(index: HostIndex, want: Want) -> list[Test]:
    """In the order in which they are blamed: what a host is, then who is on it, then what it has left."""
    demand = want.demand
    tests = [
        Test("source", "", ~narrowing.in_domains(index, HOST_SCOPE, want.avoid)),
        Test("closed", "", index.column(measures.is_open) != 0),
        *narrowing.host_tests(index, demand.traits, demand.labels, EVERY_ROW),
    ]
    for standing in narrowing.standings(index.fleet, want):
        if narrowing.binds(standing, want):
            tests.append(Test("group", standing.group.name, narrowing.admitted(index, standing)))
    amounts = list(
        narrowing.amount_tests(index, demand, narrowing.lent_classes(index.fleet, demand), EVERY_ROW)
    )
    if (row := index.rows.get(want.credit.host or "")) is not None:
        for test in amounts:
            test.passed[row] = shortfall(index, want, test, row) <= 0
    return tests + amounts


def shortfall(index: HostIndex, want: Want, test: Test, row: int) -> int:
    """How much more of a class or a profile one host would need."""
    subject, credit = str(test.subject), want.credit
    own = index.roots[row] == credit.host
    if test.cause == "resource":
        held = sum(amounts.get(subject, 0) for amounts in credit.allocations.values()) if own else 0
        return want.demand.resources[subject] - held - int(index.column(measures.free, subject)[row])
    held = sum(device.profile == subject for device in credit.devices) if own else 0
    return want.demand.devices[subject] - held - int(index.column(measures.room, subject)[row])

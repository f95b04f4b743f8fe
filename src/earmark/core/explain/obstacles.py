"""Every cheap test that a want must pass, kept apart so that a refusal can name each."""

from earmark.core.index import measures
from earmark.core.index.hosts import HostIndex
from earmark.core.model import HOST_SCOPE
from earmark.core.model.request import ClaimRequest
from earmark.core.place import narrowing
from earmark.core.place.narrowing import EVERY_ROW, Test


def tests_of(index: HostIndex, request: ClaimRequest) -> list[Test]:
    """In the order in which they are blamed: what a host is, then who is on it, then what it has left."""
    demand = request.demand
    tests = [
        Test("source", "", ~narrowing.in_domains(index, HOST_SCOPE, request.avoid)),
        Test("closed", "", index.column(measures.is_open) != 0),
        *narrowing.host_tests(index, demand.traits, demand.labels, EVERY_ROW),
    ]
    for standing in narrowing.standings(index.fleet, request):
        if narrowing.binds(standing, request):
            tests.append(Test("group", standing.group.name, narrowing.admitted(index, standing)))
    amounts = list(
        narrowing.amount_tests(index, demand, narrowing.lent_classes(index.fleet, demand), EVERY_ROW)
    )
    if (row := index.rows.get(request.credit.host or "")) is not None:
        for test in amounts:
            test.passed[row] = shortfall(index, request, test, row) <= 0
    return tests + amounts


def shortfall(index: HostIndex, request: ClaimRequest, test: Test, row: int) -> int:
    """How much more of a class or a profile one host would need."""
    subject = str(test.subject)
    credit = request.credit
    own = index.roots[row] == credit.host
    if test.cause == "resource":
        held = sum(amounts.get(subject, 0) for amounts in credit.allocations.values()) if own else 0
        return request.demand.resources[subject] - held - int(index.column(measures.free, subject)[row])
    held = sum(device.profile == subject for device in credit.devices) if own else 0
    return request.demand.devices[subject] - held - int(index.column(measures.room, subject)[row])

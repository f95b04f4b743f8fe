"""Tests that rule hosts out cheaply. A host that passes them all may still not fit; one that fails cannot."""

from collections.abc import Container, Iterable, Iterator, Mapping

import msgspec
import numpy as np

from earmark.core.index import measures
from earmark.core.index.hosts import Floats, HostIndex, Mask, Selection
from earmark.core.model import HOST_SCOPE, Demand, Filter, Fleet, Host
from earmark.core.model.request import ClaimRequest
from earmark.core.rules.groups import Standing, is_about_hosts

EVERY_ROW = slice(None)


class Test(msgspec.Struct, frozen=True):
    """`passed` is for the rows that were asked about. `subject` is what the demand says under `cause`."""

    cause: str
    subject: str | tuple[str, ...]
    passed: Mask


def lent_classes(fleet: Fleet, demand: Demand) -> tuple[str, ...]:
    """The classes that a sharing provider might supply, so that a host need not have them."""
    if not fleet.sharers:
        return ()
    sharers = [fleet.providers[uuid] for uuid in fleet.sharers]
    amounts = (amount for part in demand.parts for amount in part.resources)
    return tuple(sorted({c for c, amount in amounts if any(fleet.free(p, c) >= amount for p in sharers)}))


def host_tests(
    index: HostIndex, traits: Filter, labels: Iterable[tuple[str, str]], rows: Selection
) -> Iterator[Test]:
    for choice in traits.required:
        yield Test("trait", choice, sum(index.column(measures.has_trait, t)[rows] for t in choice) != 0)  # type: ignore[arg-type]
    for trait in traits.forbidden:
        yield Test("forbidden_trait", trait, index.column(measures.has_trait, trait)[rows] == 0)
    for key, value in labels:
        yield Test("label", key, index.label_codes(key)[rows] == index.label_code(value))


def amount_tests(index: HostIndex, demand: Demand, lent: Iterable[str], rows: Selection) -> Iterator[Test]:
    for resource, amount in demand.resources.items():
        if resource not in lent:
            yield Test("resource", resource, index.column(measures.free, resource)[rows] >= amount)
    for profile, count in demand.devices.items():
        yield Test("device", profile, index.column(measures.room, profile)[rows] >= count)


def passes(index: HostIndex, host: Host, demand: Demand, lent: Container[str]) -> bool:
    """`host_tests` and `amount_tests` for one host, which costs less than repairing their columns."""
    for resource, amount in demand.resources.items():
        if resource not in lent and measures.free(index, host, resource) < amount:
            return False
    for profile, count in demand.devices.items():
        if measures.room(index, host, profile) < count:
            return False
    return demand.accepts(host.root.traits, host.labels)


def standings(fleet: Fleet, request: ClaimRequest) -> list[Standing]:
    known = fleet.groups
    claim = request.claim
    return [Standing(fleet, known[name], claim, request.unit) for name in claim.groups if name in known]


def binds(standing: Standing, request: ClaimRequest) -> bool:
    return standing.group.hard and standing.group.name not in request.waived


def admitted(index: HostIndex, standing: Standing) -> Mask:
    """`Standing.admits`, for every row."""
    group = standing.group
    if is_about_hosts(group):
        chosen = np.ones(len(index), bool)
        for test in host_tests(index, group.traits, group.labels, EVERY_ROW):
            chosen &= test.passed
        return chosen if group.policy == "host-affinity" else ~chosen
    if standing.only is not None:
        return in_domains(index, group.scope, standing.only)
    passed = ~in_domains(index, group.scope, standing.barred())
    return passed if group.scope == HOST_SCOPE else passed & (index.label_codes(group.scope) != 0)


def in_domains(index: HostIndex, scope: str, domains: Iterable[str]) -> Mask:
    if scope != HOST_SCOPE:
        codes = index.label_codes(scope)
        table = np.zeros(index.code_count, bool)
        table[[index.label_code(value) for value in domains]] = True
        return table.take(codes)
    mask = np.zeros(len(index), bool)
    mask[[index.rows[root] for root in domains if root in index.rows]] = True
    return mask


def by_domain(
    index: HostIndex, scope: str, values: Mapping[str, float], default: float = 0.0, outside: float = 0.0
) -> Floats:
    """For every row, the value of its domain or else `default`, and `outside` if it is in none."""
    if scope == HOST_SCOPE:
        spread = np.full(len(index), default)
        spread[[index.rows[root] for root in values]] = list(values.values())
        return spread
    codes = index.label_codes(scope)
    table = np.full(index.code_count, default)
    table[[index.label_code(value) for value in values]] = list(values.values())
    table[0] = outside
    return table.take(codes)


def domain_totals(index: HostIndex, scope: str, values: Floats) -> Floats:
    """For every row, the sum of `values` over its domain."""
    if scope == HOST_SCOPE:
        return values
    codes = index.label_codes(scope)
    totals: Floats = np.bincount(codes, weights=values, minlength=1).astype(np.float64)
    totals[0] = 0
    return totals.take(codes)

"""Values by domain, spread over the rows. A domain is a host, or the hosts with one value of a label."""

from collections.abc import Callable, Collection, Hashable, Iterable, Sequence

import numpy as np

from earmark.core.index.hosts import Floats, HostIndex, Mask, Rows
from earmark.core.model import HOST_SCOPE

# Values for more hosts than this are kept in the index, and repaired as hosts change.
MANY_HOSTS = 24


def codes(index: HostIndex, scope: str) -> Rows:
    """For every row, a small number for its domain, or 0 if it is in none."""
    return np.arange(1, len(index) + 1) if scope == HOST_SCOPE else index.label_codes(scope)


def in_domains(index: HostIndex, scope: str, domains: Iterable[str]) -> Mask:
    if scope != HOST_SCOPE:
        labels = index.label_codes(scope)
        table = np.zeros(index.code_count, bool)
        table[[index.label_code(value) for value in domains]] = True
        return table.take(labels)
    rows = index.rows
    mask = np.zeros(len(index), bool)
    mask[[rows[root] for root in domains if root in rows]] = True
    return mask


def add_by_domain(
    index: HostIndex,
    values: Floats,
    scope: str,
    domains: Collection[str],
    value_of: Callable[[str], float],
    *,
    others: float = 0.0,
    outside: float = 0.0,
    key: Hashable = None,
) -> None:
    """Add to each row `value_of` its domain if that is in `domains`, else `others`, or `outside` if in none.

    With a `key`, a host's value must change only when that host does.
    """
    if scope != HOST_SCOPE:
        labels = index.label_codes(scope)
        table = np.full(index.code_count, others)
        table[[index.label_code(domain) for domain in domains]] = [value_of(domain) for domain in domains]
        table[0] = outside
        values += table.take(labels)
    elif key is not None and len(domains) > MANY_HOSTS:

        def compute(changed: Sequence[int]) -> Floats | list[float]:
            if isinstance(changed, range):
                add_by_domain(index, fresh := np.zeros(len(index)), scope, domains, value_of, others=others)
                return fresh
            roots = map(index.roots.__getitem__, changed)
            return [value_of(root) if root is not None and root in domains else others for root in roots]

        values += index.vector(key, compute)
    else:
        rows = index.rows
        sums = [(row := rows[root], values.item(row) + value_of(root)) for root in domains]
        if others:
            values += others
        for row, value in sums:
            values[row] = value


def domain_totals(index: HostIndex, scope: str, values: Floats) -> Floats:
    """For every row, the sum of `values` over its domain."""
    if scope == HOST_SCOPE:
        return values
    labels = index.label_codes(scope)
    totals: Floats = np.bincount(labels, weights=values, minlength=1).astype(np.float64)
    totals[0] = 0
    return totals.take(labels)

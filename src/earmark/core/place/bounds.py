"""Which domains might hold a whole batch, by counting. It spares the search the hopeless ones."""

from collections.abc import Hashable, Mapping, Sequence

import numpy as np

from earmark.core.index import Floats, HostIndex, Mask, Rows
from earmark.core.index.domains import codes
from earmark.core.model import HOST_SCOPE
from earmark.core.model.request import ClaimRequest
from earmark.core.place.roles import PLENTY, Role, drawn, near_homes, pieces_in, roles_of
from earmark.core.rules.contract import Allowance

_SIZES_COUNTED = 16
_ENOUGH = 1 - 1e-9


def headroom(index: HostIndex, roles: Sequence[Role], scope: str | None) -> Floats:
    """For every row, at most how many times over its domain could hold the roles. No scope is the fleet."""
    domains = np.ones(len(index), np.intp) if scope is None else codes(index, scope)
    least = np.full(len(index), PLENTY)
    for role in roles:
        least = np.minimum(least, room_by_domain(index, role, domains) / len(role))
    for key in {key: None for role in roles for key in role.allowances}:
        index.deadline.check()
        sharing = [role for role in roles if key in role.allowances]
        if len(sharing) > 1:
            least = np.minimum(least, _shared(index, key, sharing, domains))
    # Nothing is known where claims that are moving hold something already.
    near = near_homes(index, roles)
    if near.any():
        offered = np.all([_totals(domains, role.offered) > 0 for role in roles], axis=0)
        least = np.where(offered & (_totals(domains, near) > 0), np.maximum(least, 1), least)
    return np.where(domains != 0, least, 0)


def is_enough(headroom: Floats) -> Mask:
    return headroom >= _ENOUGH


def headroom_for(
    index: HostIndex, requests: Sequence[ClaimRequest], scope: str, within: Mapping[str, Mask]
) -> Floats:
    return headroom(index, roles_of(index, requests, within), scope)


def room_by_domain(index: HostIndex, role: Role, domains: Rows) -> Floats:
    """For every row, at most how many of a role its domain can take."""
    room = _totals(domains, role.room)
    for allowance in role.allowances.values():
        if allowance.scope != HOST_SCOPE:
            taken = role.room * drawn(allowance)
            room = np.minimum(room, _usable(index, allowance, taken, domains) // _least_draw(allowance, role))
    return room


def _shared(index: HostIndex, key: Hashable, roles: Sequence[Role], domains: Rows) -> Floats:
    """The headroom in one allowance that several roles draw on."""
    allowance = roles[0].allowances[key]
    taken = np.sum([role.room * drawn(role.allowances[key]) for role in roles], axis=0)
    needed = sum(len(role) * _least_draw(role.allowances[key], role) for role in roles)
    least = _usable(index, allowance, taken, domains) / needed
    if allowance.scope != HOST_SCOPE or any(role.allowances[key].scale is not None for role in roles):
        return least
    # A bin holds at most room // size of the draws that are this large, whatever else they ask for.
    for size in sorted({draw for role in roles for draw in role.allowances[key].draws})[-_SIZES_COUNTED:]:
        pieces = [sum(draw // size for draw in role.allowances[key].draws) for role in roles]
        usable = np.any([role.room > 0 for role, count in zip(roles, pieces, strict=True) if count], axis=0)
        needed = sum(len(role) * count for role, count in zip(roles, pieces, strict=True))
        least = np.minimum(least, _totals(domains, pieces_in(allowance.bins, size) * usable) / needed)
    return least


def _least_draw(allowance: Allowance, role: Role) -> float:
    return max(float(drawn(allowance).min(where=role.room > 0, initial=PLENTY)), 1 / PLENTY)


def _usable(index: HostIndex, allowance: Allowance, taken: Floats, domains: Rows) -> Floats:
    """For every row, how much of an allowance its domain can use, where each row could use `taken`."""
    room: Floats = np.sum(allowance.bins, axis=0)
    if allowance.scope == HOST_SCOPE:
        return _totals(domains, np.minimum(room, taken))
    # The two kinds of domain may cross, so each overlap of them is counted by itself.
    own = codes(index, allowance.scope)
    _, first, overlaps = np.unique(domains * (own.max() + 1) + own, return_index=True, return_inverse=True)
    usable = np.zeros(len(index))
    usable[first] = np.minimum(room[first], np.bincount(overlaps, weights=taken))
    return _totals(domains, usable)


def _totals(domains: Rows, values: Floats | Mask) -> Floats:
    totals: Floats = np.bincount(domains, weights=values).astype(np.float64).take(domains)
    return totals

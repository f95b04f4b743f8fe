"""The first member of an affinity group that has declared its size goes where the rest will fit."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress

from msgspec.structs import replace

from earmark import limits
from earmark.core.index import HostIndex, Mask, measures
from earmark.core.index.domains import codes, domain_totals
from earmark.core.model import Claim, Group
from earmark.core.model.request import ClaimRequest
from earmark.core.place.bounds import room_by_domain
from earmark.core.place.placer import Placer
from earmark.core.place.progress import Progress
from earmark.core.place.roles import Role
from earmark.errors import SearchLimit

# Members beyond this many are counted against the domain's totals, and not tried one by one.
_STAND_INS = 64
_STEPS = limits.SEARCH_STEPS // 10


def place_expecting(
    index: HostIndex, requests: Sequence[ClaimRequest], new_uuid: Callable[[], str], progress: Progress | None
) -> list[Claim] | None:
    """Place the requests with room for the rest of each new group, if they found one and there is such room.

    That room is not held.
    """
    founders = _founders(index, requests)
    if not founders or (progress is not None and progress.is_for(requests)):
        return None
    stand_ins, within = _the_rest(index, founders, requests, new_uuid)
    with suppress(SearchLimit):
        if claims := Placer(index, new_uuid, _STEPS, progress).place([*requests, *stand_ins], within=within):
            for stand_in in claims[len(requests) :]:
                index.fleet.remove(stand_in)
            return claims[: len(requests)]
    return None


def holding_totals(
    index: HostIndex, scope: str, resources: Mapping[str, int], devices: Mapping[str, int]
) -> Mask:
    """The rows whose domain has these totals free on its open hosts."""
    mask: Mask = codes(index, scope) != 0
    is_open = index.column(measures.is_open)
    for measure, amounts in ((measures.free, resources), (measures.room, devices)):
        for name, total in amounts.items():
            mask &= domain_totals(index, scope, index.column(measure, name) * is_open) >= total
    return mask


def _founders(index: HostIndex, requests: Sequence[ClaimRequest]) -> list[tuple[Group, ClaimRequest]]:
    founders: dict[str, tuple[Group, ClaimRequest]] = {}
    for request in requests:
        for group in map(index.fleet.groups.get, request.claim.groups):
            if group is not None and group.expect is not None and not index.fleet.census(group).homes:
                founders.setdefault(group.name, (group, request))
    return list(founders.values())


def _the_rest(
    index: HostIndex,
    founders: list[tuple[Group, ClaimRequest]],
    requests: Sequence[ClaimRequest],
    new_uuid: Callable[[], str],
) -> tuple[list[ClaimRequest], dict[str, Mask]]:
    """Stand-ins for the members to come, and for each member the rows whose domain is large enough."""
    stand_ins: list[ClaimRequest] = []
    within: dict[str, Mask] = {}
    for group, founder in founders:
        assert group.expect is not None
        members = [request for request in requests if group.name in request.claim.groups]
        mask = holding_totals(index, group.scope, dict(group.expect.resources), dict(group.expect.devices))
        if group.expect.members > len(members):
            like = replace(founder, host=None)
            room = room_by_domain(index, Role(index, [[like]], {}), codes(index, group.scope))
            mask &= room >= group.expect.members - sum(
                request.swap_key != founder.swap_key for request in members
            )
            if group.hard:
                coming = range(min(group.expect.members - len(members), _STAND_INS))
                stand_ins += [
                    replace(like, claim=_stand_in(founder.claim, new_uuid(), f"{group.name}/{n}"))
                    for n in coming
                ]
        for member in members:
            uuid = member.claim.uuid
            within[uuid] = within[uuid] & mask if uuid in within else mask
    return stand_ins, within


def _stand_in(claim: Claim, uuid: str, name: str) -> Claim:
    return replace(claim, uuid=uuid, name=name, expires_at=None)

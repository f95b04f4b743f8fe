"""The first member of an affinity group that has declared its size goes where the rest will fit."""

from collections.abc import Callable, Sequence
from contextlib import suppress

from msgspec.structs import replace

from earmark import limits
from earmark.core.index.hosts import HostIndex, Mask
from earmark.core.model import Claim, Group
from earmark.core.model.request import ClaimRequest
from earmark.core.place import counting, narrowing
from earmark.core.place.placer import Placer
from earmark.errors import SearchLimit

# Members beyond this many are counted against the domain's totals, and not tried one by one.
_STAND_INS = 64
_STEPS = limits.SEARCH_STEPS // 10


def place_expecting(
    index: HostIndex, requests: Sequence[ClaimRequest], new_uuid: Callable[[], str]
) -> list[Claim] | None:
    """`Placer.place`, with room for the rest of each new group if there is any. That room is not held."""
    fleet = index.fleet
    founders = _founders(index, requests)
    if founders:
        stand_ins, within = _the_rest(index, founders, requests, new_uuid)
        with suppress(SearchLimit):
            if claims := Placer(index, new_uuid, _STEPS).place([*requests, *stand_ins], within=within):
                for stand_in in claims[len(requests) :]:
                    fleet.remove(stand_in)
                return claims[: len(requests)]
    return Placer(index, new_uuid).place(requests)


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
    index.refresh()
    stand_ins: list[ClaimRequest] = []
    within: dict[str, Mask] = {}
    for group, founder in founders:
        assert group.expect is not None
        members = [request for request in requests if group.name in request.claim.groups]
        mask = counting.holding_totals(
            index, group.scope, dict(group.expect.resources), dict(group.expect.devices)
        )
        if group.expect.members > len(members):
            like = replace(founder, host=None)
            bound = narrowing.domain_totals(index, group.scope, counting.copies(index, like))
            mask &= bound >= group.expect.members - sum(request.kind != founder.kind for request in members)
            if group.hard:
                coming = range(min(group.expect.members - len(members), _STAND_INS))
                stand_ins += [replace(like, claim=_stand_in(founder.claim, new_uuid())) for _ in coming]
        for member in members:
            uuid = member.claim.uuid
            within[uuid] = within[uuid] & mask if uuid in within else mask
    return stand_ins, within


def _stand_in(claim: Claim, uuid: str) -> Claim:
    return replace(claim, uuid=uuid, name=uuid, expires_at=None)

"""Requests as callers see them."""

from collections.abc import Sequence
from functools import cached_property

from earmark.api.service.views import claim_view
from earmark.core.actions import Turn
from earmark.core.model import Claim, Fleet
from earmark.core.model.demand import summed
from earmark.core.model.queue import Hold, QueuedRequest
from earmark.core.queue.changing import claims_of
from earmark.core.queue.members import demands_of
from earmark.core.queue.notices import victims_of
from earmark.core.queue.order import order_of
from earmark.core.queue.why import BEHIND, FORESEEN, Why, expected_starts, held_start, why_waiting
from earmark.core.wire.queue import AheadView, HeldDeviceView, HeldView, RequestView, VictimView, WhyView

_AHEAD_NAMED = 3
# In one answer, the cause is worked out for so many claims of different shapes. Any others are far behind.
_CLAIMS_EXPLAINED = 2000
_CLAIMS_FOR_A_SHAPE = 25


class RequestViews:
    """The views of one answer. What they have in common is worked out once."""

    def __init__(self, turn: Turn) -> None:
        self._turn = turn
        self._fleet = turn.fleet
        self._whys: dict[str, Why] = {}
        self._explained = 0
        self._starts: dict[str, float] = {}

    def one(self, request: QueuedRequest, evicted: Sequence[Claim] = ()) -> RequestView:
        """`evicted` are victims that are gone already."""
        place = order_of(self._turn.index).place_of(request.name) if request.is_in_line else None
        self.foresee(place or 0)
        return self.at(request, place, evicted)

    def foresee(self, place: int) -> None:
        """Work out when the requests up to this place in line should start."""
        if 1 < place <= FORESEEN:
            self._starts = expected_starts(self._turn, order_of(self._turn.index).front(place))

    def at(self, request: QueuedRequest, place: int | None, evicted: Sequence[Claim] = ()) -> RequestView:
        fleet = self._fleet
        demands = demands_of(request)
        hold = fleet.holds.get(request.name)
        victims = [*evicted, *victims_of(fleet, request.name)]
        return RequestView(
            name=request.name,
            state=request.state,
            project=request.project,
            user=request.user,
            priority=request.priority,
            preemptible=request.preemptible,
            requeue=request.requeue,
            resources=summed(demand.resources for demand in demands),
            profiles=summed(demand.devices for demand in demands),
            names=[member.name for member in request.members],
            claims=[claim_view(fleet, claim) for claim in claims_of(self._turn, request)],
            place=place,
            why=self._why_view(request, place) if request.is_pending else None,
            expected_start=self._starts.get(request.name) or held_start(self._turn, request),
            held=_held_views(fleet, hold) if hold else [],
            victims=[_victim_view(fleet, claim) for claim in victims],
            start=request.start,
            duration=request.duration,
            deadline=request.deadline,
            created_at=request.created_at,
            granted_at=request.granted_at,
            ended_at=request.ended_at,
            evictions=request.evictions,
            trouble=request.trouble or None,
        )

    def _why_view(self, request: QueuedRequest, place: int | None) -> WhyView:
        why = self._why(request)
        ahead = self._front[: place - 1] if place and place > 1 else []
        return WhyView(cause=why.cause, detail=why.detail, ahead=ahead, project=why.project)

    def _why(self, request: QueuedRequest) -> Why:
        if request.state != "waiting" or request.start is not None or request.name in self._fleet.holds:
            return why_waiting(self._turn, request)
        if request.shape not in self._whys:
            if self._explained > _CLAIMS_EXPLAINED:
                return BEHIND
            self._explained += _CLAIMS_FOR_A_SHAPE + len(request.members)
            self._whys[request.shape] = why_waiting(self._turn, request)
        return self._whys[request.shape]

    @cached_property
    def _front(self) -> list[AheadView]:
        return [
            AheadView(name=request.name, project=request.project, priority=request.priority, place=place)
            for place, request in enumerate(order_of(self._turn.index).front(_AHEAD_NAMED), 1)
        ]


def _victim_view(fleet: Fleet, claim: Claim) -> VictimView:
    eviction = claim.eviction
    return VictimView(
        name=claim.label,
        project=claim.project,
        priority=claim.priority,
        host=fleet.providers[claim.holding.host or ""].name,
        deadline=eviction.deadline if eviction else None,
        overdue=eviction is not None and eviction.overdue,
    )


def _held_views(fleet: Fleet, hold: Hold) -> list[HeldView]:
    views = [
        HeldView(
            host=fleet.providers[kept.host].name, resources=kept.resources, profiles=kept.devices, devices=[]
        )
        for kept in hold.kept
        if kept.host in fleet.providers
    ]
    for place in hold.places:
        holding = place.holding
        if holding.host is not None and holding.host in fleet.providers:
            views.append(
                HeldView(
                    host=fleet.providers[holding.host].name,
                    resources=summed(holding.allocations.values()),
                    profiles=summed({device.profile: 1} for device in holding.devices),
                    devices=[
                        HeldDeviceView(profile=d.profile, card=d.card, start=d.start) for d in holding.devices
                    ],
                )
            )
    return views

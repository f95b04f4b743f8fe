"""The queue's promises, checked against each commit as the database has it."""

from collections import Counter, defaultdict

from earmark.core.model import Claim, HostRecord, Project
from earmark.core.model.queue import Hold, QueuedRequest

FOR_A_REQUEST = ("priority", "guarantee")
# The slots of a card that each profile takes.
SLOTS = {"T4": 1, "1g.5gb": 1, "3g.20gb": 4}


def sizes(holding):
    """By (host, what), where `what` is a class, or the card of a slice, or the model of whole cards."""
    found = Counter()
    for amounts in holding.allocations.values():
        found.update({(holding.host, resource): amount for resource, amount in amounts.items()})
    for device in holding.devices:
        found[holding.host, "T4" if device.profile == "T4" else "slots"] += SLOTS[device.profile]
    return found


class QueueBook:
    """`room` is what each host has. `granted` is called with the claims of each grant."""

    def __init__(self, world, room, granted):
        self._world = world
        self._room = room
        self._granted = granted
        self.claims = {}
        self.requests = {}
        self.evicted_at = 0.0
        self.grants = Counter()  # by (name, serial)
        self._paid_for = defaultdict(list)  # request -> the victims that have left for it
        self._let_down = set()  # requests of which a victim overstayed

    def committed(self, commit):
        database = self._world.database
        before = self.claims
        were = self.requests
        self.claims = {claim.uuid: claim for claim in database.of_kind(Claim)}
        self.requests = {request.name: request for request in database.of_kind(QueuedRequest)}
        self._world.tally.update(event.action for event in commit.events)
        self._follow_victims(before)
        for name, was in were.items():
            self._world.require(name in self.requests, f"The request {name} was lost while {was.state}")
        claimed = {event.claim for event in commit.events if event.action == "claimed"}
        # A victim that is queued again keeps its uuid, and may leave and return in one commit.
        new = [claim for uuid, claim in self.claims.items() if uuid not in before or uuid in claimed]
        for request in self.requests.values():
            # After an outage, a request may be granted and lose its room to a booking in one commit.
            if request.members[0].uuid in claimed:
                self._paid_for.pop(request.name, None)
            self._check_request(
                request, were.get(request.name), [c for c in new if c.request == request.name]
            )
        self._check_room([hold for hold in database.of_kind(Hold) if hold.purpose == "booking"], new)
        self._check_guarantees()

    def _check_guarantees(self):
        """Each project sets aside its guarantee of T4s or its firm claims, whichever is more."""
        database = self._world.database
        cards = sum(card.model == "T4" for host in database.of_kind(HostRecord) for card in host.cards)
        guaranteed = Counter({each.name: each.guarantee.get("T4", 0) for each in database.of_kind(Project)})
        firm = Counter()
        for claim in self.claims.values():
            if not claim.preemptible:
                firm[claim.project] += sum(device.profile == "T4" for device in claim.holding.devices)
        self._world.require((firm | guaranteed).total() <= cards, f"A guarantee is not kept: {dict(firm)}")

    def _follow_victims(self, before):
        for uuid, claim in self.claims.items():
            notice = claim.eviction
            if notice is None or notice.request is None:
                continue
            if notice.overdue:
                self._let_down.add(notice.request)
            if uuid not in before or before[uuid].eviction is None:
                self._check_notice(claim, notice)
        for uuid, claim in before.items():
            if uuid not in self.claims and claim.eviction and claim.eviction.cause in FOR_A_REQUEST:
                self._paid_for[claim.eviction.request].append(claim)

    def _check_notice(self, victim, notice):
        require = self._world.require
        request = self.requests[notice.request]
        self._world.count(f"evictions by {notice.cause}")
        require(victim.preemptible, f"{victim.name} is firm, and is evicted for {request.name}")
        # The room of a member that was only held may do, and the rest of its gang goes all the same.
        is_needed = request.is_pending or (notice.gang and request.state == "granted")
        require(is_needed, f"{victim.name} is evicted for {request.name}, which is {request.state}")
        if notice.cause in FOR_A_REQUEST:
            self.evicted_at = self._world.now
            is_higher = request.priority > victim.priority
            require(is_higher or notice.cause == "guarantee", f"{victim.name} is told the wrong cause")
            outranks = request.priority > victim.priority or request.project != victim.project
            require(outranks, f"{victim.name} is evicted for its equal {request.name}")

    def _check_request(self, request, was, new):
        require = self._world.require
        name = request.name
        require(request.state != "failed", f"{name} has failed: {request.trouble}")
        if new:
            self.grants[name, request.serial] += 1
            require(len(new) == len(request.members), f"{name} was granted in part")
            require(self.grants[name, request.serial] <= 1 + request.evictions, f"{name} was granted twice")
            self._granted(new)
        if (
            request.state in ("granted", "cancelled")
            or new
            or (request.state == "expired" and request.deadline)
        ):
            self._paid_for.pop(name, None)
            self._let_down.discard(name)
        if was is None or was.state == request.state:
            return
        if request.state == "expired":
            require(request.deadline, f"The booking {name} ran out, and was never granted")
        if request.state == "waiting" and name not in self._let_down:
            # Nothing can be promised on a host where a claim defies its notice.
            defied = {c.holding.host for c in self.claims.values() if c.eviction and c.eviction.overdue}
            victims = self._paid_for.pop(name, [])
            if defied.isdisjoint(victim.holding.host for victim in victims):
                require(not victims, f"{[victim.name for victim in victims]} left in vain for {name}")

    def _check_room(self, bookings, new):
        """No host is overfull now, nor when any booking starts, by what its firm claims have stated."""
        self._check_sum("now", [claim.holding for claim in self.claims.values()])
        for booking in bookings if new else ():
            # A booking that is late starts no sooner than now.
            at = max(booking.start, *(claim.created_at for claim in new))
            firm = [
                c for c in self.claims.values() if not c.preemptible and (c.ends_at is None or c.ends_at > at)
            ]
            places = [
                place for other in bookings if other.start <= at < other.until for place in other.places
            ]
            self._check_sum(f"when {booking.request} starts", [each.holding for each in (*firm, *places)])

    def _check_sum(self, when, holdings):
        for (_, what), amount in sum(map(sizes, holdings), Counter()).items():
            self._world.require(amount <= self._room[what], f"A host gives out {amount} of {what} {when}")

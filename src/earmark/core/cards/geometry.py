"""What fits on one card. States are shared and remember their answers, as most cards are alike."""

from collections import Counter
from collections.abc import Iterable
from functools import lru_cache
from itertools import chain
from math import lcm
from typing import NamedTuple

from earmark.core.cards.one_vm import VgpuKind, kind_of
from earmark.core.model import Amounts, Layout, Lock

_CACHED_STATES = 1 << 16
# (profile, start, how many more it seats) for each span that is shared and not yet full
Seats = tuple[tuple[str, int, int], ...]


class Cut(NamedTuple):
    """A profile on one card. `spans` gives, for each start in order, the slots that it covers as bits.

    A span seats `shares` devices of the profile, and `size` is one device's part of it.
    """

    size: int
    spans: dict[int, int]
    most: int
    shares: int
    kind: VgpuKind | None

    def lowest_free(self, taken: int) -> int:
        return next((span for span in self.spans.values() if not span & taken), 0)


class Geometry:
    """A layout with one card's caps applied. A profile that is not offered has a `most` of 0.

    `slots` and sizes are `scale` times the layout's, so that a part of a shared span is a whole number.
    A `closed` card is out of service, and has nothing free. `in_service` is the same card when it is not.
    `model` is None for a card that is not divided into vGPUs.
    """

    __slots__ = ("closed", "cuts", "in_service", "lock", "pooled", "positions_matter", "scale", "slots")

    def __init__(
        self,
        layout: Layout,
        caps: Amounts,
        offered: tuple[str, ...] | None,
        lock: Lock,
        model: str | None,
        closed: bool,
    ) -> None:
        self.scale = lcm(*(profile.shares for profile in layout.profiles))
        self.slots = layout.slots * self.scale
        self.pooled = layout.pooled
        self.lock = lock
        self.closed = closed
        self.in_service: Geometry = geometry_of(layout, caps, offered, lock, model, False) if closed else self
        self.cuts: dict[str, Cut] = {}
        for profile in layout.profiles:
            limits = [layout.slots * profile.shares if profile.max is None else profile.max]
            limits += [cap for name, cap in caps if name == profile.name]
            most = min(limits) if offered is None or profile.name in offered else 0
            spans = {start: ((1 << profile.size) - 1) << start for start in sorted(profile.starts)}
            size = profile.size * self.scale // profile.shares
            kind = None if model is None else kind_of(profile, model)
            self.cuts[profile.name] = Cut(size, spans, most, profile.shares, kind)
        self.positions_matter = not self.pooled and (self.scale > 1 or not self._starts_are_alike())

    def _starts_are_alike(self) -> bool:
        """Whether the profiles that can share the card have the same starts, none of which overlap."""
        first: dict[object, Cut] = {}
        for name, cut in self.cuts.items():
            company = {"none": None, "size": cut.size, "profile": name}[self.lock]
            if first.setdefault(company, cut).spans != cut.spans:
                return False
            if sum(cut.spans.values()).bit_count() != cut.size * len(cut.spans):
                return False
        return True


geometry_of = lru_cache(maxsize=4096)(Geometry)


class CardState:
    """A geometry with some devices on it. `vfs` counts the free VFs, and is None on a card with none.

    A `blocked` card holds something that its geometry cannot account for, so nothing more is offered.
    """

    __slots__ = (
        "_rooms",
        "_starts",
        "_worth",
        "blocked",
        "counts",
        "free",
        "geometry",
        "seats",
        "taken",
        "vfs",
    )

    def __init__(
        self, geometry: Geometry, taken: int, counts: Amounts, vfs: int | None, blocked: bool, seats: Seats
    ) -> None:
        self.geometry = geometry
        self.taken = taken
        self.counts = counts
        self.vfs = vfs
        self.blocked = blocked
        self.seats = seats
        used = sum(geometry.cuts[profile].size * count for profile, count in counts)
        self.free = 0 if blocked or geometry.closed else max(geometry.slots - used, 0)
        self._rooms: dict[str, int] = {}
        self._starts: dict[str, tuple[tuple[float, int | None], ...]] = {}
        self._worth: float | None = None

    def room(self, profile: str) -> int:
        """How many more of this profile fit, if nothing else is added."""
        room = self._rooms.get(profile)
        if room is None:
            if profile not in self.geometry.cuts:
                return 0
            room = self._rooms[profile] = self._count_room(profile)
        return room

    def allows(self, profile: str, start: int | None) -> bool:
        if not self.room(profile):
            return False
        if self.geometry.pooled or start is None:
            return start is None
        span = self.geometry.cuts[profile].spans.get(start)
        return span is not None and (not span & self.taken or start in self._seated(profile))

    def starts(self, profile: str) -> tuple[tuple[float, int | None], ...]:
        """(worth lost, start) for each different way to add one, the least wasteful first."""
        starts = self._starts.get(profile)
        if starts is None:
            if not self.room(profile):
                return ()
            spans = self.geometry.cuts[profile].spans
            free: list[int | None] = [start for start, span in spans.items() if not span & self.taken]
            free[:0] = self._seated(profile)
            if not self.geometry.positions_matter:
                free = [None] if self.geometry.pooled else free[:1]
            losses = ((self.worth - self.add(profile, start).worth, start) for start in free)
            starts = self._starts[profile] = tuple(sorted(losses, key=lambda loss: round(loss[0], 9)))
        return starts

    def add(self, profile: str, start: int | None) -> "CardState":
        """A device with no known start takes the lowest free one, as the driver would give it."""
        return _added(self, profile, start)

    def _with(self, profile: str, start: int | None) -> "CardState":
        cut = self.geometry.cuts[profile]
        counts = dict(self.counts)
        counts[profile] = counts.get(profile, 0) + 1
        vfs = None if self.vfs is None else self.vfs - 1
        seats = self.seats
        if cut.shares > 1:
            start, seats = _seat(cut, profile, start, self.taken, seats)
        span = cut.lowest_free(self.taken) if start is None else cut.spans[start]
        return _state(
            self.geometry, self.taken | span, tuple(sorted(counts.items())), vfs, self.blocked, seats
        )

    def offers(self, profile: str) -> bool:
        cut = self.geometry.cuts.get(profile)
        return cut is not None and cut.most > 0

    def shut(self) -> "CardState":
        """The same card, with room for nothing."""
        return _state(self.geometry, self.taken, self.counts, self.vfs, True, self.seats)

    def beside(self, other: "CardState") -> "CardState":
        """The card with only the room that it also has in another state, or near enough to steer a search."""
        if other is self:
            return self
        geometry = self.geometry
        counts = self.counts
        if geometry.pooled or geometry.lock != "none":
            counts = tuple(sorted((Counter(dict(counts)) | Counter(dict(other.counts))).items()))
        vfs = None if self.vfs is None or other.vfs is None else min(self.vfs, other.vfs)
        seats = tuple(seat for seat in self.seats if seat in other.seats)
        return _state(geometry, self.taken | other.taken, counts, vfs, self.blocked or other.blocked, seats)

    @property
    def worth(self) -> float:
        """The share of the card that one profile could still fill, as a mean over the profiles."""
        if self._worth is None:
            cuts = self.geometry.cuts
            fillable = sum(self.room(profile) * cut.size for profile, cut in cuts.items())
            self._worth = fillable / max(len(cuts) * self.geometry.slots, 1)
        return self._worth

    def _count_room(self, profile: str) -> int:
        cut = self.geometry.cuts[profile]
        if self.blocked or self._locked_against(profile):
            return 0
        room = min(cut.most - dict(self.counts).get(profile, 0), self.free // cut.size)
        if self.vfs is not None:
            room = min(room, self.vfs)
        if not self.geometry.pooled:
            # Spans of one length, taken from the left, give the largest set that does not overlap.
            taken = self.taken
            places = 0
            for span in cut.spans.values():
                if not span & taken:
                    taken |= span
                    places += 1
            seats = sum(left for name, _, left in self.seats if name == profile)
            room = min(room, places * cut.shares + seats)
        return max(room, 0)

    def _seated(self, profile: str) -> list[int]:
        """The starts at which it can join others of its profile."""
        return [start for name, start, _ in self.seats if name == profile]

    def _locked_against(self, profile: str) -> bool:
        cuts = self.geometry.cuts
        lock = self.geometry.lock
        if lock == "size":
            return any(cuts[other].size != cuts[profile].size for other, _ in self.counts)
        return lock == "profile" and any(other != profile for other, _ in self.counts)


_state = lru_cache(maxsize=_CACHED_STATES)(CardState)
_added = lru_cache(maxsize=_CACHED_STATES)(CardState._with)


def _seat(cut: Cut, profile: str, start: int | None, taken: int, seats: Seats) -> tuple[int | None, Seats]:
    """Put a device on a shared span. With no start, it joins others if it can. Returns where it went."""
    left = {at: count for name, at, count in seats if name == profile}
    if start is None:
        start = next(chain(left, (at for at, span in cut.spans.items() if not span & taken)), None)
    if start is None:
        return None, seats
    others = [seat for seat in seats if seat[:2] != (profile, start)]
    after = left.get(start, cut.shares) - 1
    return start, tuple(sorted([*others, (profile, start, after)] if after else others))


def state_of(geometry: Geometry, devices: Iterable[tuple[str, int | None]], vfs: int | None) -> CardState:
    """The state with these (profile, start) pairs as they stand, whether or not they would be granted now."""
    taken = 0
    blocked = False
    counts: dict[str, int] = {}
    seats: Seats = ()
    known = []
    for profile, start in devices:
        if profile in geometry.cuts:
            counts[profile] = counts.get(profile, 0) + 1
            known.append((profile, start))
        else:
            blocked = True
    # A device that someone else made may have no known start. The driver gives it the lowest free one.
    known.sort(key=lambda device: geometry.slots - geometry.cuts[device[0]].size if device[1] is None else -1)
    for profile, start in () if geometry.pooled else known:
        cut = geometry.cuts[profile]
        joins = False
        if cut.shares > 1:
            before = seats
            start, seats = _seat(cut, profile, start, taken, seats)
            joins = any(seat[:2] == (profile, start) for seat in before)
        span = cut.lowest_free(taken) if start is None else cut.spans.get(start, 0)
        blocked = blocked or not span or (bool(span & taken) and not joins)
        taken |= span
    return _state(geometry, taken, tuple(sorted(counts.items())), vfs, blocked, seats)


class _Unplaced(CardState):
    """A card whose devices have numbers and no known starts, and so fit if any starts would do."""

    __slots__ = ()

    def add(self, profile: str, start: int | None) -> CardState:
        counts = Counter(dict(self.counts))
        counts[profile] += 1
        return state_of_counts(self.geometry, tuple(sorted(counts.items())))

    def _count_room(self, profile: str) -> int:
        most = super()._count_room(profile)
        room = 0
        state: CardState = self
        while room < most and not (state := state.add(profile, None)).blocked:
            room += 1
        return room


@lru_cache(maxsize=_CACHED_STATES)
def state_of_counts(geometry: Geometry, counts: Amounts) -> CardState:
    """The state of a card that Nova divides. It is blocked if it cannot hold these numbers of devices."""
    known = tuple(count for count in counts if count[0] in geometry.cuts)
    return _Unplaced(geometry, 0, known, None, known != counts or not _holds(geometry.in_service, counts), ())


def _holds(geometry: Geometry, counts: Amounts) -> bool:
    """Whether an empty card can hold these numbers of devices at some starts."""
    largest_first = sorted(counts, key=lambda count: -geometry.cuts[count[0]].size)
    empty = state_of(geometry, (), None)
    if sum(geometry.cuts[profile].size * count for profile, count in counts) > geometry.slots:
        return False
    wanted = [profile for profile, count in largest_first for _ in range(count)]
    stack = [(empty, 0)]
    seen = set()
    while stack:
        state, placed = stack.pop()
        if placed == len(wanted):
            return True
        key = (state.taken, state.seats, placed)
        if key in seen or any(state.room(p) < n for p, n in Counter(wanted[placed:]).items()):
            continue
        seen.add(key)
        ways = reversed(state.starts(wanted[placed]))
        stack += [(state.add(wanted[placed], start), placed + 1) for _, start in ways]
    return False

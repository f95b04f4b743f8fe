"""For a request whose GPUs cannot be had, another profile that can."""

from collections.abc import Callable, Iterator
from itertools import islice

from msgspec.structs import replace

from earmark.core.cards.memory import Offer, memory_of
from earmark.core.index import HostIndex
from earmark.core.index.offers import offers_in
from earmark.core.model import DeviceRequest
from earmark.core.model.request import ClaimRequest
from earmark.core.place.choosing import choices

_ENTRIES_TRIED = 2
_PROFILES_TRIED = 6
_CHOICES_EXPLAINED = 4
# The letters and the digit whose names begin with a vowel.
_AFTER_AN = "AEFHILMNORSX8"


def free_gpu(index: HostIndex, request: ClaimRequest, host_for: Callable[[ClaimRequest], str | None]) -> str:
    """A sentence on what is free, or none. `host_for` names the host that takes a request, if any does."""
    entries = [(at, entry) for at, entry in enumerate(request.demand.all_requests) if _is_a_gpu(entry)]
    for at, entry in entries[:_ENTRIES_TRIED]:
        count = min((count for _, count in entry.any_of), default=entry.count)
        for profile in islice(_nearest(index, entry), _PROFILES_TRIED):
            index.deadline.check()
            demand = request.demand.with_request(at, entry.named(profile, count))
            if (host := host_for(replace(request, demand=demand))) is not None:
                if count > 1:
                    return f"{count} {profile} are free on {host}. Ask for those, and it fits."
                article = "An" if profile[0].upper() in _AFTER_AN else "A"
                return f"{article} {profile} is free on {host}. Ask for that, and it fits."
    return ""


def some_choices(index: HostIndex, request: ClaimRequest) -> list[ClaimRequest]:
    """The first few ways to choose all that is open in a request."""
    if not request.demand.is_open:
        return []
    found = list(islice(choices(index, request), _CHOICES_EXPLAINED))
    while found and found[0].demand.is_open:
        deeper = (each for one in found for each in choices(index, one))
        found = list(islice(deeper, _CHOICES_EXPLAINED))
    return found


def _is_a_gpu(entry: DeviceRequest) -> bool:
    return entry.profile is None or memory_of(entry.profile) > 0


def _nearest(index: HostIndex, entry: DeviceRequest) -> Iterator[str]:
    """On each model, the profile with room that is nearest in memory. Those with enough come first."""
    offers = offers_in(index)
    asked = [entry.profile] if entry.profile else [profile for profile, _ in entry.any_of]
    # A name that tells no size may be a misspelt whole card, for which the least slice is no stand-in.
    largest = max((offer.memory_mb for offer in offers.all()), default=0)
    wanted = entry.min_memory_mb or min(filter(None, map(memory_of, asked)), default=largest)
    series = {offer.series for offer in offers.all() if offer.profile in asked} | set(entry.series)

    def distance(offer: Offer) -> tuple[bool, int, bool]:
        return offer.memory_mb < wanted, abs(offer.memory_mb - wanted), offer.series not in series

    others = (offer for offer in offers.all() if entry.models or offer.profile not in asked)
    free = [offer for offer in others if offer.memory_mb and offers.may_have_room(offer.profile)]
    nearest: dict[object, str] = {}
    for offer in sorted(free, key=distance):
        nearest.setdefault((offer.model, offer.series in ("MIG", "whole") and offer.series), offer.profile)
    return iter(dict.fromkeys(nearest.values()))

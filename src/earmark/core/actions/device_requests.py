"""From the entries of `devices` to requests, and back."""

from collections.abc import Iterable, Iterator

from earmark.core.model import DeviceRequest
from earmark.core.wire.fields import AlternativeSpec, DeviceSpec


def requests_in(part: str, devices: Iterable[DeviceSpec]) -> Iterator[DeviceRequest]:
    for spec in devices:
        any_of = tuple(dict.fromkeys(_pair(each, spec.count) for each in spec.any_of or ()))
        yield DeviceRequest(
            spec.profile,
            1 if any_of else spec.count,
            part,
            any_of,
            spec.min_memory_mb or 0,
            tuple(sorted(set(spec.series))),
            tuple(sorted(set(spec.models))),
            spec.linked,
        )


def spec_of(request: DeviceRequest) -> DeviceSpec:
    """As it was asked, whatever has been chosen since."""
    asked = request.as_asked()
    counts = {count for _, count in asked.any_of}
    count = counts.pop() if len(counts) == 1 else asked.count
    any_of: list[str | AlternativeSpec] = [
        profile if own == count else AlternativeSpec(profile=profile, count=own)
        for profile, own in asked.any_of
    ]
    return DeviceSpec(
        profile=asked.profile,
        any_of=any_of or None,
        min_memory_mb=asked.min_memory_mb or None,
        count=count,
        models=list(asked.models),
        series=list(asked.series),
        linked=asked.linked,
    )


def _pair(alternative: str | AlternativeSpec, count: int) -> tuple[str, int]:
    if isinstance(alternative, str):
        return alternative, count
    return alternative.profile, alternative.count or count

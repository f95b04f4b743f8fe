"""Which things hang together."""

from collections.abc import Collection, Sequence


def linked(keys: Sequence[Collection[str]]) -> list[list[int]]:
    """The positions that share a key, directly or through each other, in order. One with none is alone."""
    holders: dict[str, list[int]] = {}
    for at, some in enumerate(keys):
        for key in some:
            holders.setdefault(key, []).append(at)
    sets = []
    seen: set[int] = set()
    for first in range(len(keys)):
        if first in seen:
            continue
        found = [first]
        seen.add(first)
        for at in found:
            for key in keys[at]:
                found += (new := [other for other in holders.pop(key, ()) if other not in seen])
                seen.update(new)
        sets.append(sorted(found))
    return sets

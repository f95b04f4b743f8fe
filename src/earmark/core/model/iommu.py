"""PCI functions that can only go to a VM together: an IOMMU group, with all the functions of its cards."""

from collections.abc import Collection, Iterable

IommuGroups = Iterable[Collection[str]]


def attached_with(groups: IommuGroups, address: str | None) -> tuple[str, ...]:
    """The other functions that a VM gets with this one."""
    return tuple(other for group in groups if address in group for other in group if other != address)


def with_their_groups(groups: IommuGroups, names: Iterable[str | None]) -> set[str]:
    """These addresses or mdev UUIDs, and all that no other VM can have while one VM has them."""
    given = {name for name in names if name is not None}
    return given.union(*(group for group in groups if not given.isdisjoint(group)))

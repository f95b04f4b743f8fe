"""Which vGPUs can be in one VM: NVIDIA wants one board and one series, and its driver may set more limits."""

from collections.abc import Sequence
from typing import NamedTuple

from earmark.core.cards.names import NvidiaName, is_mig_profile
from earmark.core.model import Profile


class VgpuKind(NamedTuple):
    """A profile on one model of card. One that is named after a MIG instance does not show its `series`."""

    profile: str
    model: str
    series: str | None
    most_in_vm: int | None
    alone: bool


def kind_of(profile: Profile, model: str) -> VgpuKind | None:
    """None for a device that no such rule is known for."""
    name = NvidiaName.of(profile.name)
    if name is None and not (is_mig_profile(profile.name) or profile.most_in_vm or profile.alone):
        return None
    return VgpuKind(profile.name, model, name.series if name else None, profile.most_in_vm, profile.alone)


def clash(kinds: Sequence[VgpuKind]) -> str | None:
    """Why one VM cannot have all of these devices, if it cannot."""
    distinct = list(dict.fromkeys(kinds))
    for at, kind in enumerate(distinct):
        count = sum(other.profile == kind.profile for other in kinds)
        if kind.most_in_vm is not None and count > kind.most_in_vm:
            return f"one VM can have at most {kind.most_in_vm} of {kind.profile}"
        for other in distinct[:at]:
            if other.model != kind.model:
                return f"the vGPUs of one VM cannot come from both {other.model} and {kind.model} cards"
            if other.series and kind.series and other.series != kind.series:
                return f"one VM cannot have both {other.profile} and {kind.profile}, as their series differ"
            if other.profile != kind.profile and (other.alone or kind.alone):
                return f"the driver does not let one VM have both {other.profile} and {kind.profile}"
    return None

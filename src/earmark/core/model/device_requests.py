"""An entry of a claim's `devices`, for claims that ask for more than named profiles."""

from typing import Literal

from msgspec.structs import replace

from earmark.core.model.record import Value

# NVIDIA's vGPU series, a MIG instance, or a card that is passed through.
Series = Literal["C", "Q", "MIG", "whole", "B", "A"]


class DeviceRequest(Value, frozen=True, cache_hash=True):
    """`count` devices of one profile, for the part `part`. It is open until the search chooses the `profile`.

    The choice is among the (profile, count) pairs of `any_of`, or among the profiles of these `series` that
    have `min_memory_mb`. The cards are of one of `models` and, if `linked`, within one set of the fabric.
    """

    profile: str | None = None
    count: int = 1
    part: str = ""
    any_of: tuple[tuple[str, int], ...] = ()
    min_memory_mb: int = 0
    series: tuple[Series, ...] = ()
    models: tuple[str, ...] = ()
    linked: bool = False

    @property
    def is_plain(self) -> bool:
        """Whether a profile and a count say it all."""
        return not (self.any_of or self.min_memory_mb or self.models or self.linked)

    @property
    def most(self) -> int:
        """The most devices that it could come to."""
        return max((count for _, count in self.any_of), default=self.count)

    def chosen(self, profile: str, count: int) -> "DeviceRequest":
        return replace(self, profile=profile, count=count)

    def named(self, profile: str, count: int) -> "DeviceRequest":
        """A request for this profile in place of whatever was asked."""
        return DeviceRequest(profile, count, self.part, linked=self.linked)

    def as_asked(self) -> "DeviceRequest":
        if self.any_of:
            return replace(self, profile=None, count=1)
        return replace(self, profile=None) if self.min_memory_mb else self

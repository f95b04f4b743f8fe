"""Field types that several bodies share. Their constraints are the API's validation and its schema."""

from typing import Annotated, Literal

import msgspec
from msgspec import Meta

from earmark import limits
from earmark.core.model.device_requests import Series

# `$` alone would let a final newline through.
_END = r"$(?!\n)"
_CONTROL = r"\x00-\x1f\x7f-\x9f"
NAME_PATTERN = rf"^(?!\.\.?$)[^\s/{_CONTROL}](?:[^/{_CONTROL}]*[^\s/{_CONTROL}])?{_END}"
TEXT_PATTERN = rf"^[^{_CONTROL}]*{_END}"
CLASS_PATTERN = rf"^[A-Z][A-Z0-9_]*{_END}"
TRAIT_PATTERN = rf"^[A-Za-z0-9_.:-]+{_END}"
TRAIT_TEST_PATTERN = rf"^(?:![A-Za-z0-9_.:-]+|[A-Za-z0-9_.:-]+(?:\|[A-Za-z0-9_.:-]+)*){_END}"
PAGE_SIZE_PATTERN = rf"^[1-9][0-9]{{0,3}}[MG]{_END}"
PAGE_SIZE_OR_NONE_PATTERN = rf"^(?:[1-9][0-9]{{0,3}}[MG]|none){_END}"
_UUID = r"[0-9a-f]{8}-[0-9a-f]{4}-[0-9a-f]{4}-[0-9a-f]{4}-[0-9a-f]{12}"
UUID_PATTERN = rf"^{_UUID}{_END}"
UUID_TEST_PATTERN = rf"^(?:!{_UUID}|{_UUID}(?:\|{_UUID})*){_END}"
TAG_PATTERN = rf"^[^\s={_CONTROL}]+{_END}"

# What each pattern asks for, to say in place of the pattern.
PATTERN_MEANINGS = {
    NAME_PATTERN: "a name with no '/', no control character and no space at either end, and not '.' or '..'",
    TEXT_PATTERN: "text with no control character",
    TAG_PATTERN: "a word with no '='",
    CLASS_PATTERN: "a resource class in capitals, such as VCPU, MEMORY_MB or CUSTOM_LICENCE",
    TRAIT_PATTERN: "a trait of letters, digits and _.:-",
    TRAIT_TEST_PATTERN: "TRAIT, !TRAIT or ONE|OTHER",
    PAGE_SIZE_PATTERN: "the size of a huge page, such as 2M or 1G",
    PAGE_SIZE_OR_NONE_PATTERN: "the size of a huge page, such as 2M or 1G, or none",
    UUID_PATTERN: "a UUID in lower case",
    UUID_TEST_PATTERN: "UUID, !UUID or UUID|UUID, in lower case",
}

Owner = Literal["native", "placement"]
Name = Annotated[str, Meta(min_length=1, max_length=limits.NAME_LENGTH, pattern=NAME_PATTERN)]
Text = Annotated[str, Meta(max_length=1000, pattern=TEXT_PATTERN)]
ResourceClass = Annotated[str, Meta(max_length=255, pattern=CLASS_PATTERN)]
Trait = Annotated[str, Meta(max_length=255, pattern=TRAIT_PATTERN)]
TraitTest = Annotated[str, Meta(max_length=4096, pattern=TRAIT_TEST_PATTERN)]
PageSize = Annotated[str, Meta(pattern=PAGE_SIZE_PATTERN)]
PageSizeOrNone = Annotated[str, Meta(pattern=PAGE_SIZE_OR_NONE_PATTERN)]
Uuid = Annotated[str, Meta(pattern=UUID_PATTERN)]
UuidTest = Annotated[str, Meta(max_length=4096, pattern=UUID_TEST_PATTERN)]
Amount = Annotated[int, Meta(ge=0, le=limits.AMOUNT)]
Count = Annotated[int, Meta(ge=1, le=limits.AMOUNT)]
Wait = Annotated[float, Meta(ge=0, le=limits.POLL_SECONDS)]
TraitTests = Annotated[list[TraitTest], Meta(max_length=256)]
Labels = Annotated[dict[Name, Text], Meta(max_length=256)]
TagKey = Annotated[str, Meta(max_length=64, pattern=TAG_PATTERN)]
TagValue = Annotated[str, Meta(max_length=200, pattern=TEXT_PATTERN)]
LabelKeys = Annotated[list[Name], Meta(max_length=256)]
Resources = Annotated[dict[ResourceClass, Amount], Meta(max_length=256)]


class Body(msgspec.Struct, forbid_unknown_fields=True, omit_defaults=True, kw_only=True):
    """What a caller sends. An unknown key is an error."""


class View(msgspec.Struct, kw_only=True):
    """What a caller gets. Later releases may add keys."""


class PageQuery(Body, kw_only=True):
    """`after` is the last name of the page before."""

    limit: Annotated[int, Meta(ge=1, le=limits.PAGE)] = limits.PAGE
    after: Text | None = None


DeviceCount = Annotated[int, Meta(ge=1, le=limits.DEVICES_IN_CLAIM)]


class AlternativeSpec(Body, kw_only=True):
    """Without a `count` of its own, it has that of its entry."""

    profile: Name
    count: DeviceCount | None = None


Alternatives = Annotated[list[Name | AlternativeSpec], Meta(min_length=1, max_length=limits.ALTERNATIVES)]


class DeviceSpec(Body, kw_only=True):
    """`count` devices of one profile: this `profile`, the first of `any_of` that fits on any host, or the
    smallest that has `min_memory_mb` and is of one of these `series`.

    The cards are of one of `models`, if any are given. With `linked` they are within one set of the fabric.
    """

    profile: Name | None = None
    count: DeviceCount = 1
    any_of: Alternatives | None = None
    min_memory_mb: Count | None = None
    series: Annotated[list[Series], Meta(max_length=limits.ALTERNATIVES)] = []
    models: Annotated[list[Name], Meta(max_length=limits.ALTERNATIVES)] = []
    linked: bool = False

    def __post_init__(self) -> None:
        if (self.profile is None) + (self.any_of is None) + (self.min_memory_mb is None) != 2:
            raise ValueError("A device needs exactly one of `profile`, `any_of` and `min_memory_mb`")
        if self.series and self.min_memory_mb is None:
            raise ValueError("`series` narrows `min_memory_mb`, and means nothing beside named profiles")

    @property
    def is_plain(self) -> bool:
        """Whether a profile and a count say it all."""
        return self.profile is not None and not (self.models or self.linked)

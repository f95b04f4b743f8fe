"""Microversions. A version is its minor number, and each change in the API has a name here."""

import re

from earmark.errors import EarmarkError, InvalidInput

AGGREGATES = 1
CLASSES = 2
PROVIDERS_BY_AGGREGATE = 3
PROVIDERS_BY_RESOURCES = 4
DELETE_INVENTORIES = 5
TRAITS = 6
PUT_CREATES_CLASS = 7
CONSUMER_OWNER = 8
PROJECT_USAGES = 9
CANDIDATES = 10
ALLOCATIONS_LINK = 11
ALLOCATIONS_BY_UUID = 12
MANY_CONSUMERS = 13
TREES = 14
CACHE_HEADERS = 15
CANDIDATE_LIMIT = 16
CANDIDATE_TRAITS = 17
PROVIDERS_BY_TRAIT = 18
AGGREGATE_GENERATION = 19
CREATE_RETURNS_PROVIDER = 20
CANDIDATE_AGGREGATES = 21
FORBIDDEN_TRAITS = 22
ERROR_CODES = 23
REPEATED_MEMBER_OF = 24
NUMBERED_GROUPS = 25
RESERVE_ALL = 26
WHOLE_SUMMARIES = 27
CONSUMER_GENERATION = 28
NESTED_CANDIDATES = 29
RESHAPER = 30
CANDIDATES_IN_TREE = 31
FORBIDDEN_AGGREGATES = 32
NAMED_GROUPS = 33
MAPPINGS = 34
ROOT_REQUIRED = 35
SAME_SUBTREE = 36
REPARENTING = 37
CONSUMER_TYPES = 38
ANY_TRAITS = 39
LATEST = ANY_TRAITS

RANGE = {"min_version": "1.0", "max_version": f"1.{LATEST}"}

_USUAL = {b"placement 1.%d" % minor: minor for minor in range(LATEST + 1)} | {b"": 0}
_NUMBER = re.compile(r"([+-]?[0-9]{1,18})\.([+-]?[0-9]{1,18})")


class UnknownVersion(EarmarkError):
    status = 406


def negotiate(header: bytes) -> int:
    """The version that an OpenStack-API-Version header asks of Placement. Its last word on that counts."""
    if (usual := _USUAL.get(header)) is not None:
        return usual
    entries = [entry.strip().split(None, 1) for entry in header.decode("latin-1").split(",")]
    asked = {words[0].lower(): words[1] for words in entries if len(words) == 2}.get("placement", "1.0")
    if asked == "latest":
        return LATEST
    number = _NUMBER.fullmatch(asked)
    if number is None:
        raise InvalidInput(
            f"Invalid microversion: invalid version string: {asked}; expected such as 1.{LATEST}"
        )
    if int(number[1]) != 1 or not 0 <= int(number[2]) <= LATEST:
        raise UnknownVersion(f"Invalid microversion: Unacceptable version header: {asked}")
    return int(number[2])

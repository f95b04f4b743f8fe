"""From the query of GET /allocation_candidates to a demand."""

import re
from functools import cache, lru_cache
from typing import NamedTuple

from earmark import limits
from earmark.core.model import Demand, Filter, Part
from earmark.errors import InvalidInput
from earmark.openstack.placement import filters, versions
from earmark.openstack.placement.routing import Query
from earmark.openstack.placement.shapes import Shape, choice, record, since, text

_BAD_VALUE = "placement.query.bad_value"
_GROUP_KEYS = {
    "resources": versions.CANDIDATES,
    "required": versions.CANDIDATE_TRAITS,
    "member_of": versions.CANDIDATE_AGGREGATES,
    "in_tree": versions.CANDIDATES_IN_TREE,
}
_GROUP_KEY = re.compile(f"(?:{'|'.join(_GROUP_KEYS)})(.*)")
_COUNT = text(1, None, "^[1-9][0-9]*$")
_POLICY = choice("none", "isolate")


class Asked(NamedTuple):
    """Each part's `in_tree` is still whichever provider the caller named, and not yet its root.

    `written` has the same parts, in the order in which the query first mentions them.
    """

    demand: Demand
    limit: int | None
    written: tuple[Part, ...]


@cache
def _shape(version: int) -> Shape:
    optional = since(
        version,
        limit=(versions.CANDIDATE_LIMIT, _COUNT),
        group_policy=(versions.NUMBERED_GROUPS, _POLICY),
        root_required=(versions.ROOT_REQUIRED, text()),
        same_subtree=(versions.SAME_SUBTREE, text()),
    )
    keys = [key for key, first in _GROUP_KEYS.items() if version >= first]
    if version < versions.NUMBERED_GROUPS:
        return record({"resources": text()}, optional | dict.fromkeys(keys, text()))
    suffix = "[a-zA-Z0-9_-]{1,64}" if version >= versions.NAMED_GROUPS else "[1-9][0-9]*"
    return record({}, optional, matching={f"^{key}({suffix})?$": text() for key in keys})


@lru_cache(maxsize=256)
def asked_in(query_string: bytes, version: int) -> Asked:
    query = Query(query_string, _shape(version))
    # Of these two alone, the first value counts.
    first = {key: query.lists[key][0] for key in ("limit", "group_policy") if key in query.lists}
    record({}, {"limit": _COUNT, "group_policy": _POLICY}).check(first, "Invalid query string parameters")
    root_traits = _root_traits(query)
    subtrees = _subtrees(query)
    names = {found[1]: None for key in query.lists if (found := _GROUP_KEY.fullmatch(key))}
    written = tuple(_part(query, name, version) for name in names)
    parts = tuple(sorted(written, key=lambda part: part.name))
    if version >= versions.SAME_SUBTREE:
        _check_subtrees(parts, subtrees)
    else:
        _check_resources(parts)
    _check_parts(parts, "group_policy" in first)
    demand = Demand(parts, root_traits, isolate=first.get("group_policy") == "isolate", same_subtree=subtrees)
    return Asked(demand, int(first["limit"][:18]) if "limit" in first else None, written)


def group_count(parts: tuple[Part, ...]) -> int:
    """Each class of the unnamed group can be on a provider of its own, so it counts as one."""
    return sum(1 if part.name else len(part.resources) for part in parts)


def _part(query: Query, name: str, version: int) -> Part:
    """Where `resources` or `in_tree` is repeated, each must be well formed, and the last counts."""
    resources = [filters.resources_in(value) for value in query.lists.get(f"resources{name}", ())]
    trees = [filters.tree_in(value) for value in query.lists.get(f"in_tree{name}", ())]
    return Part(
        name,
        resources=resources[-1] if resources else (),
        traits=filters.traits_in(query.lists.get(f"required{name}", []), version),
        aggregates=filters.aggregates_in(query, f"member_of{name}", version),
        in_tree=trees[-1] if trees else None,
    )


def _root_traits(query: Query) -> Filter:
    values = query.lists.get("root_required", [])
    if len(values) > 1:
        detail = "Query parameter 'root_required' may be specified only once."
        raise InvalidInput(detail, code="placement.query.duplicate_key")
    traits = filters.traits_in(values, versions.ROOT_REQUIRED)
    if both := filters.contradictions(traits):
        detail = f"Conflicting required and forbidden traits found in root_required: {', '.join(both)}"
        raise InvalidInput(detail, code=_BAD_VALUE)
    return traits


def _subtrees(query: Query) -> tuple[tuple[str, ...], ...]:
    values = query.lists.get("same_subtree", [])
    subtrees = {tuple(sorted({name.strip() for name in value.split(",")})) for value in values}
    if any("" in names for names in subtrees):
        detail = "Empty string (unsuffixed group) can not be specified in `same_subtree`."
        raise InvalidInput(detail, code=_BAD_VALUE)
    return tuple(sorted(subtrees))


def _check_subtrees(parts: tuple[Part, ...], subtrees: tuple[tuple[str, ...], ...]) -> None:
    if not any(part.resources for part in parts):
        detail = "There must be at least one resources or resources[$S] parameter."
        raise InvalidInput(detail, code="placement.query.missing_value")
    tied = {name for names in subtrees for name in names}
    if loose := [part.name for part in parts if not part.resources and part.name not in tied]:
        detail = (
            f"Resourceless suffixed group request should be specified in `same_subtree` query param: {loose}."
        )
        raise InvalidInput(detail, code=_BAD_VALUE)
    if unknown := sorted(tied - {part.name for part in parts}):
        detail = f"Real suffixes should be specified in `same_subtree`: no group is named {unknown}."
        raise InvalidInput(detail, code=_BAD_VALUE)


def _check_resources(parts: tuple[Part, ...]) -> None:
    """Before `same_subtree`, every group needs resources."""
    bare = [part for part in parts if not part.resources]
    for kind, keys in (
        ("traits", [f"required{part.name}" for part in bare if part.traits.required]),
        ("member_of", [f"member_of{part.name}" for part in bare if part.aggregates]),
    ):
        if keys:
            raise InvalidInput(
                f"All {kind} parameters must be associated with resources. "
                f"Found the following orphaned {kind} keys: {', '.join(keys)}"
            )
    if bare:
        raise InvalidInput("All request groups must specify resources.")
    if not parts:
        raise InvalidInput("At least one request group (`resources` or `resources{$S}`) is required.")


def _check_parts(parts: tuple[Part, ...], has_policy: bool) -> None:
    if both := [
        f"required{part.name}: ({names})" for part in parts for names in filters.contradictions(part.traits)
    ]:
        raise InvalidInput(
            f"Conflicting required and forbidden traits found in the following traits keys: {', '.join(both)}"
        )
    if sum(bool(part.name) for part in parts) > 1 and not has_policy:
        raise InvalidInput(
            'The "group_policy" parameter is required when specifying more than one "resources{N}" parameter.'
        )
    if group_count(parts) > limits.CANDIDATE_GROUPS:
        raise InvalidInput(
            f"A query has at most {limits.CANDIDATE_GROUPS} request groups, "
            "counting each class of the unsuffixed group as one."
        )

"""Asking two Placement services the same read-only questions."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple
from urllib.parse import parse_qsl, urlencode

from earmark.core.model import Claim
from earmark.errors import InvalidInput, Unavailable
from earmark.openstack.transfer.service import Refused, Service
from earmark.openstack.transfer.snapshot import Snapshot, differences

NAMES = ("stock", "Earmark")
_FAILED = "status "
# From 1.38 this call fails in stock on PostgreSQL.
_USAGES_VERSION = 28
_OF_EACH_KIND = 20
_CANDIDATES = 5000
# Stock's work grows exponentially with the groups of a request, and it may be serving a cloud.
_CHILDREN_IN_A_QUERY = 2


@dataclass
class Comparison:
    """`notes` lists the questions that settled nothing."""

    providers: int
    consumers: int
    questions: int
    differences: list[str]
    notes: list[str]


class _Answer(NamedTuple):
    """Candidates are `cut_off` by the query's limit, or by `max_allocation_candidates`."""

    items: list[str]
    cut_off: bool = False

    @property
    def failed(self) -> bool:
        return any(item.startswith(_FAILED) for item in self.items)


def compare(stock: Service, earmark: Service, queries: Sequence[str] = ()) -> Comparison:
    """Every provider and consumer, then searches like those that placed the consumers, then `queries`."""
    if stock.url == earmark.url:
        raise InvalidInput(f"Both services are {stock.url}. Give stock Placement's own address.")
    stock.version = earmark.version = min(stock.version, earmark.version)
    snapshot = stock.read()
    found = list(differences(snapshot, earmark.read(), NAMES, generations=False))
    paths = list(dict.fromkeys([*_questions(snapshot), *map(_candidates_path, queries)]))
    notes = []

    def ask(path: str) -> None:
        try:
            theirs = _answer(stock, path)
            ours = _answer(earmark, path)
        except Unavailable as error:
            notes.append(f"GET {path} was not compared. {error.detail}")
            return
        first = set(theirs.items)
        second = set(ours.items)
        if first == second:
            notes.extend(f"GET {path} failed in both: {item}" for item in first if item.startswith(_FAILED))
        elif ours.cut_off and not theirs.failed and len(theirs.items) == len(ours.items):
            notes.append(f"GET {path} reached its limit in both, and either may choose which to leave out.")
        else:
            for name, only in zip(NAMES, (first - second, second - first), strict=True):
                if only:
                    found.append(f"GET {path}: {len(only)} only in {name}, such as {min(only)}")

    stock.each("Asking questions", ask, paths, threads=1)
    return Comparison(len(snapshot.providers), len(snapshot.consumers), len(paths), found, notes)


def _questions(snapshot: Snapshot) -> Iterator[str]:
    providers = snapshot.providers.values()
    consumers = snapshot.consumers.values()
    for project in _commonest(consumer.project or "" for consumer in consumers):
        yield f"/usages?{urlencode({'project_id': project})}"
    for trait in _commonest(trait for provider in providers for trait in provider.traits):
        yield f"/resource_providers?required={trait}"
    for aggregate in _commonest(aggregate for provider in providers for aggregate in provider.aggregates):
        yield f"/resource_providers?member_of={aggregate}"
    for name in _commonest(name for provider in providers for name in provider.inventories):
        yield f"/resource_providers?resources={name}:1"
        yield _candidates_path(f"resources={name}:1")
    yield from map(_candidates_path, _commonest(_query_like(snapshot, consumer) for consumer in consumers))


def _commonest(items: Iterator[str]) -> list[str]:
    return [item for item, _ in Counter(filter(None, items)).most_common(_OF_EACH_KIND)]


def _query_like(snapshot: Snapshot, consumer: Claim) -> str:
    """What it holds on roots is the unnamed group, and what it holds on each child a numbered one."""
    on_roots = Counter[str]()
    on_children = []
    for uuid, amounts in consumer.holding.allocations.items():
        if snapshot.providers[uuid].parent is None:
            on_roots.update(amounts)
        else:
            on_children.append(amounts)
    texts = [",".join(f"{c}:{n}" for c, n in sorted(held.items())) for held in (on_roots, *on_children)]
    groups = [texts[0], *sorted(texts[1:])[:_CHILDREN_IN_A_QUERY]]
    query = [f"resources{number or ''}={text}" for number, text in enumerate(groups) if text]
    return "&".join(query + ["group_policy=none"] * bool(on_children))


def _candidates_path(query: str) -> str:
    query = query.rpartition("?")[2]
    limit = "" if "limit" in dict(parse_qsl(query)) else f"&limit={_CANDIDATES}"
    return f"/allocation_candidates?{query}{limit}"


def _answer(service: Service, path: str) -> _Answer:
    version = _USAGES_VERSION if path.startswith("/usages") else None
    try:
        body, headers = service.exchange("GET", path, None, version)
    except Refused as error:
        return _Answer([f"{_FAILED}{error.answered}"])
    if "usages" in body:
        return _Answer([f"{name}={amount}" for name, amount in body["usages"].items()])
    if "resource_providers" in body:
        return _Answer([provider["name"] for provider in body["resource_providers"]])
    items = [_canonical(request) for request in body["allocation_requests"]]
    limit = dict(parse_qsl(path.partition("?")[2])).get("limit")
    return _Answer(items, str(len(items)) == limit or "earmark-incomplete" in headers)


def _canonical(request: dict[str, Any]) -> str:
    mappings = {group: sorted(providers) for group, providers in request.get("mappings", {}).items()}
    return json.dumps(request | {"mappings": mappings}, sort_keys=True)

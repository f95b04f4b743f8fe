"""What Nova's host aggregates allow, restated as traits that a host has and tests that a server makes.

The API does not show which of Nova's filters are on, so every rule that an aggregate states is kept.
"""

import re
from collections import defaultdict
from collections.abc import Iterable
from zlib import crc32

from oslo_utils import specs_matcher

from earmark.openstack.compute.calls import Aggregate
from earmark.openstack.reconcile.cloud import Flavor

_SCOPE = "aggregate_instance_extra_specs:"
_ANY_PROJECT = "aggregate:any-project"


class AggregateRules:
    def __init__(self, aggregates: list[Aggregate], services: Iterable[str]) -> None:
        # service -> key -> the values in all of its aggregates
        self._metadata: dict[str, dict[str, set[str]]] = {service: defaultdict(set) for service in services}
        for aggregate in aggregates:
            for service in aggregate.services & self._metadata.keys():
                for key, values in aggregate.metadata.items():
                    self._metadata[service][key].update(value.strip() for value in values.split(","))
        self._keys = {key for metadata in self._metadata.values() for key in metadata}
        # They grow as flavors are asked about.
        self.traits: dict[str, set[str]] = {service: set() for service in self._metadata}
        self._known_specs: set[tuple[str, str]] = set()
        self._isolating: set[str] = set()
        self._projects: set[str] = set()
        for service, metadata in self._metadata.items():
            self._add_restrictions(service, metadata)

    def tests(self, flavor: Flavor, required: set[str], project: str | None) -> list[str]:
        """For a server whose flavor and image require these traits. With no project, it is anyone's."""
        tests = [self._spec_trait(key, value) for key, value in self._specs_of(flavor)]
        tests += [f"!{_reserved_for(trait)}" for trait in sorted(self._isolating - required)]
        if project in self._projects:
            tests.append(f"{_ANY_PROJECT}|{_trait('project', str(project))}")
        elif self._projects:
            tests.append(_ANY_PROJECT)
        return tests

    def own_aggregates_test(self, project: str) -> list[str]:
        """Nova can be set to keep a project on the aggregates that name it."""
        return [_trait("project", project)] if project in self._projects else []

    def _add_restrictions(self, service: str, metadata: dict[str, set[str]]) -> None:
        projects = {
            project
            for key, values in metadata.items()
            if key.startswith("filter_tenant_id")
            for project in values
        }
        isolating = {
            key.removeprefix("trait:")
            for key, values in metadata.items()
            if key.startswith("trait:") and "required" in values
        }
        self._projects |= projects
        self._isolating |= isolating
        self.traits[service] |= {_trait("project", project) for project in projects} or {_ANY_PROJECT}
        self.traits[service] |= set(map(_reserved_for, isolating))

    def _specs_of(self, flavor: Flavor) -> list[tuple[str, str]]:
        """A key with no scope is about aggregates only if some aggregate has it."""
        return [
            (key.removeprefix(_SCOPE), value)
            for key, value in flavor.specs
            if key.startswith(_SCOPE) or (":" not in key and key in self._keys)
        ]

    def _spec_trait(self, key: str, wanted: str) -> str:
        trait = _trait(key, wanted)
        if (key, wanted) not in self._known_specs:
            self._known_specs.add((key, wanted))
            for service, metadata in self._metadata.items():
                if any(_matches(value, wanted) for value in metadata.get(key, ())):
                    self.traits[service].add(trait)
        return trait


def _matches(value: str, wanted: str) -> bool:
    try:
        return bool(specs_matcher.match(value, wanted))
    except (ValueError, TypeError, SyntaxError):
        return False


def _reserved_for(trait: str) -> str:
    return _trait("reserved-for", trait)


def _trait(key: str, value: str) -> str:
    """Such as aggregate:ssd:true. A checksum stands in for what a trait's name cannot hold."""
    name = f"aggregate:{key}:{value}"
    plain = re.sub(r"[^A-Za-z0-9_.:-]", "_", name)[:200]
    return name if plain == name else f"{plain}:{crc32(name.encode()):08x}"

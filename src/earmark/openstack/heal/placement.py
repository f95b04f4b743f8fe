"""Reading and writing the Placement API, whoever serves it."""

from collections.abc import Sequence
from functools import cached_property
from typing import TypeVar

from msgspec import Struct
from msgspec.structs import replace

from earmark.core.model import SHARING_TRAIT, Inventory, Provider
from earmark.openstack.heal.api import Api, CloudCall, CloudError, Query, checked, read
from earmark.openstack.reconcile.cloud import Consumer
from earmark.openstack.reconcile.findings import Write

T = TypeVar("T")
# 1.28 has consumer generations, and 1.38 consumer types.
_OLDEST = (1, 28)
_TYPED = (1, 38)
PLACEHOLDER = "00000000-0000-0000-0000-000000000000"


class _Provider(Struct):
    uuid: str
    name: str
    root_provider_uuid: str | None = None
    parent_provider_uuid: str | None = None


class Share(Struct):
    """What one consumer has of one provider."""

    resources: dict[str, int]
    consumer_generation: int | None = None


class _Allocations(Struct):
    allocations: dict[str, Share]
    consumer_generation: int | None = None
    project_id: str | None = None
    user_id: str | None = None
    consumer_type: str | None = None


class Placement:
    def __init__(self, api: Api) -> None:
        self._api = api
        newest = api.newest_version("placement")
        if newest < _OLDEST:
            raise CloudError("placement", "Placement's API is at {}.{}, and 1.28 is needed.".format(*newest))
        self._consumer_version = _TYPED if newest >= _TYPED else _OLDEST

    def providers(self, query: Query | None = None) -> list[Provider]:
        """Only their names and places: `describe` adds the rest."""
        rows = read(self._api, _call("/resource_providers", query), list[_Provider], "resource_providers")
        return [
            Provider(r.uuid, r.name, r.root_provider_uuid or r.uuid, r.parent_provider_uuid) for r in rows
        ]

    @cached_property
    def sharers(self) -> list[Provider]:
        return self.providers({"required": SHARING_TRAIT})

    def describe(self, provider: Provider, *, nested: bool) -> Provider:
        """Traits and aggregates are read only where they can decide between providers."""
        uuid = provider.uuid
        inventories = self._part(uuid, "inventories", dict[str, Inventory])
        traits = self._part(uuid, "traits", tuple[str, ...]) if nested or self.sharers else ()
        aggregates = self._part(uuid, "aggregates", tuple[str, ...]) if self.sharers else ()
        return replace(provider, inventories=inventories, traits=traits, aggregates=aggregates)

    def shares_of(self, provider: str) -> dict[str, Share]:
        return self._part(provider, "allocations", dict[str, Share])

    def consumer(self, uuid: str) -> Consumer:
        call = CloudCall("placement", f"/allocations/{uuid}", version=self._consumer_version)
        found = read(self._api, call, _Allocations)
        allocations = {provider: share.resources for provider, share in found.allocations.items()}
        kind = None if found.consumer_type == "unknown" else found.consumer_type
        return Consumer(uuid, allocations, found.consumer_generation, found.project_id, found.user_id, kind)

    def usage(self, project: str, user: str | None = None) -> dict[str, int]:
        query = {"project_id": project} | ({"user_id": user} if user else {})
        return read(self._api, _call("/usages", query), dict[str, int], "usages")

    def write(self, writes: Sequence[Write]) -> None:
        """All or none, and only if each consumer is still at the generation that was read.

        DELETE takes no generation, so a consumer is removed by writing that it holds nothing.
        """
        typed = all(write.after.type for write in writes)
        body = {
            write.after.uuid: {
                "allocations": {p: {"resources": amounts} for p, amounts in write.after.allocations.items()},
                "consumer_generation": write.before.generation,
                "project_id": write.after.project or write.before.project,
                "user_id": write.after.user or write.before.user,
            }
            | ({"consumer_type": write.after.type} if typed else {})
            for write in writes
        }
        call = CloudCall("placement", "/allocations", None, _TYPED if typed else _OLDEST, "POST", body)
        reply = self._api.send(call)
        if reply.status == 409 and b"placement.concurrent_update" in reply.body:
            raise Outdated("placement", "Someone else wrote the allocation first.", 409)
        checked(call, reply)

    def _part(self, provider: str, part: str, kind: type[T]) -> T:
        return read(self._api, _call(f"/resource_providers/{provider}/{part}"), kind, part)


class Outdated(CloudError):
    """A conditional write lost to another, and changed nothing."""


def _call(path: str, query: Query | None = None) -> CloudCall:
    return CloudCall("placement", path, query, _OLDEST)

"""What a claim asked for, and where each part of it landed."""

from functools import lru_cache
from typing import Any

import msgspec

from earmark.core.actions.demands import tests_of
from earmark.core.actions.device_requests import spec_of
from earmark.core.cards.fabric import set_of
from earmark.core.model import Demand, Fleet, Holding, Part
from earmark.core.model.locality import ANYWHERE, without_locality
from earmark.core.model.topology import page_size
from earmark.core.wire.claims import PartSpec, ShapeSpec
from earmark.core.wire.fields import DeviceSpec


@lru_cache(maxsize=4096)
def asked_for(demand: Demand) -> dict[str, Any]:
    """The body that would ask for it again. Do not write to it."""
    unnamed, *named = without_locality(demand).parts
    locality = demand.locality or ANYWHERE
    shape = ShapeSpec(
        resources=dict(unnamed.resources),
        devices=_devices(demand, unnamed),
        traits=tests_of(demand.traits),
        labels=dict(demand.labels),
        aggregates=tests_of(unnamed.aggregates),
        parts={part.name: _part_spec(demand, part) for part in named},
        isolate=demand.isolate,
        same_subtree=[list(names) for names in demand.same_subtree],
        pinned=locality.pinned,
        huge_pages=page_size(locality.page_mb) if locality.page_mb else None,
        near_nic=locality.near_nic,
        nic_profile=locality.nic_profile,
    )
    body: dict[str, Any] = msgspec.to_builtins(shape)
    return body


def landings(fleet: Fleet, holding: Holding) -> dict[str, str]:
    """The name of the provider that each named part is on."""
    return {part: fleet.providers[uuid].name for part, uuid in holding.parts if uuid in fleet.providers}


def fabric_set(fleet: Fleet, holding: Holding) -> str | None:
    if holding.host not in fleet.fabrics:
        return None
    found = set_of(fleet.host(holding.host), holding.devices)
    return None if found is None else found.id


def _part_spec(demand: Demand, part: Part) -> PartSpec:
    return PartSpec(
        resources=dict(part.resources),
        devices=_devices(demand, part),
        traits=tests_of(part.traits),
        aggregates=tests_of(part.aggregates),
    )


def _devices(demand: Demand, part: Part) -> list[DeviceSpec]:
    if demand.requests:
        return [spec_of(request) for request in demand.requests if request.part == part.name]
    return [DeviceSpec(profile=profile, count=count) for profile, count in part.devices]

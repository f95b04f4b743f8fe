"""What Nova's scheduler asks of Placement for a flavor and an image."""

import re
from collections.abc import Mapping
from functools import lru_cache

import os_resource_classes

from earmark.core.model import Demand, Filter, Part
from earmark.openstack.reconcile.cloud import Flavor
from earmark.openstack.reconcile.findings import Doubt

_SPEC = re.compile(r"(resources|trait)([a-zA-Z0-9_-]{1,64})?:(.*)")
_CPU_RULE = re.compile(r"(\^?)\s*(\d{1,5})(?:\s*-\s*(\d{1,5}))?")
_TRUE = frozenset({"1", "t", "true", "on", "y", "yes"})
_STANDARD_CLASSES = frozenset(os_resource_classes.STANDARDS)


class _Draft:
    """A request group while it is being filled in."""

    def __init__(self) -> None:
        self.resources: dict[str, int] = {}
        self.traits: dict[str, str] = {}

    def read(self, prefix: str, name: str, value: str) -> None:
        """Take in one spec. Nova passes over those that make no sense, so they were never allocated."""
        if prefix == "trait":
            self.traits[name] = value
        elif name in _STANDARD_CLASSES or name.startswith("CUSTOM_"):
            try:
                amount = int(value)
            except ValueError:
                return
            if amount >= 0:
                self.resources[name] = amount

    def part(self, name: str) -> Part:
        required = tuple((trait,) for trait, how in sorted(self.traits.items()) if how == "required")
        forbidden = tuple(trait for trait, how in sorted(self.traits.items()) if how == "forbidden")
        resources = tuple(sorted(pair for pair in self.resources.items() if pair[1]))
        return Part(name, resources, traits=Filter(required, forbidden))


def part_from_specs(name: str, specs: Mapping[str, str]) -> Part:
    """One group of a Cyborg device profile."""
    draft = _Draft()
    for key, value in specs.items():
        if match := _SPEC.fullmatch(key):
            draft.read(match[1], match[3], value)
    return draft.part(name)


@lru_cache(maxsize=4096)
def flavor_demand(
    flavor: Flavor, properties: tuple[tuple[str, str], ...], on_volume: bool, host_pins: bool
) -> Demand:
    """`properties` are the image's. Unless `host_pins`, a pinned server was placed on VCPU as a fallback."""
    specs = dict(flavor.specs)
    image = dict(properties)
    drafts = {"": _Draft()}
    for key, value in specs.items():
        if match := _SPEC.fullmatch(key):
            drafts.setdefault(match[2] or "", _Draft()).read(match[1], match[3], value)
    main = drafts[""]
    for key, value in image.items():
        if key.startswith("trait:") and value == "required":
            main.traits[key.removeprefix("trait:")] = value
    if host_pins:
        main.resources |= _pinned_cpus(flavor, specs, image)
    named = {resource for draft in drafts.values() for resource in draft.resources}
    main.resources |= _defaults(flavor, on_volume, named) | _special_memory(specs, image)
    parts = (draft.part(name) for name, draft in sorted(drafts.items()))
    return Demand(tuple(p for p in parts if p.resources), isolate=specs.get("group_policy") == "isolate")


def _defaults(flavor: Flavor, on_volume: bool, named: set[str]) -> dict[str, int]:
    """The flavor's own sizes, for the classes that no spec names, even with a zero."""
    swap_gb = -(-flavor.swap // 1024)
    sizes = {
        "MEMORY_MB": flavor.ram,
        "DISK_GB": flavor.ephemeral + swap_gb + (0 if on_volume else flavor.disk),
    }
    if "PCPU" not in named:
        sizes["VCPU"] = flavor.vcpus
    return {resource: amount for resource, amount in sizes.items() if resource not in named}


def _special_memory(specs: Mapping[str, str], image: Mapping[str, str]) -> dict[str, int]:
    amounts: dict[str, int] = {}
    if _is_true(specs.get("hw:mem_encryption")) or _is_true(image.get("hw_mem_encryption")):
        amounts["MEM_ENCRYPTION_CONTEXT"] = 1
    for label in filter(None, map(str.strip, specs.get("hw:pmem", "").split(","))):
        resource = os_resource_classes.normalize_name(f"PMEM_NAMESPACE_{label}")
        amounts[resource] = amounts.get(resource, 0) + 1
    return amounts


def _pinned_cpus(flavor: Flavor, specs: Mapping[str, str], image: Mapping[str, str]) -> dict[str, int]:
    policy = specs.get("hw:cpu_policy") or image.get("hw_cpu_policy")
    emulator = int(specs.get("hw:emulator_threads_policy") == "isolate")
    if policy == "dedicated":
        return {"PCPU": flavor.vcpus + emulator}
    if policy != "mixed":
        return {}
    mask = specs.get("hw:cpu_dedicated_mask")
    if not mask and _is_true(specs.get("hw:cpu_realtime")):
        mask = (
            image.get("hw_cpu_realtime_mask") or specs.get("hw:cpu_realtime_mask") or f"0-{flavor.vcpus - 1}"
        )
    pinned = len(_cpus_in(mask or "", flavor))
    return {"VCPU": flavor.vcpus - pinned, "PCPU": pinned + emulator}


def _cpus_in(mask: str, flavor: Flavor) -> set[int]:
    """The CPUs of a mask such as `0-3,^2`. One that opens with an exclusion starts from all of them."""
    chosen = set(range(flavor.vcpus)) if mask.strip().startswith("^") else set()
    excluded: set[int] = set()
    for rule in filter(None, map(str.strip, mask.split(","))):
        match = _CPU_RULE.fullmatch(rule)
        if match is None:
            why = f"The CPU mask {mask!r} of flavor {flavor.name} cannot be read."
            raise Doubt("allocation", why, "Set the allocation by hand.")
        (excluded if match[1] else chosen).update(range(int(match[2]), int(match[3] or match[2]) + 1))
    return chosen - excluded


def _is_true(value: str | None) -> bool:
    return value is not None and value.strip().lower() in _TRUE

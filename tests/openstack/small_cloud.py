"""A cloud with one of each thing that a transfer could lose, for any Placement service."""

import uuid

import httpx
import pytest

from earmark.cli.app import run

HOST, GPU, FULL_HOST, POOL, ZONE, VM, OLD_VM, MIGRATION = (
    str(uuid.UUID(int=n, version=4)) for n in range(1, 9)
)


class Placement:
    def __init__(self, url):
        self._url = url

    def call(self, method, path, body=None, version=39):
        headers = {"X-Auth-Token": "admin", "OpenStack-API-Version": f"placement 1.{version}"}
        answer = httpx.request(
            method, self._url + path, json=body, headers=headers, timeout=120, verify=False
        )
        assert answer.is_success, answer.text
        return answer.json() if answer.content else None

    def replace(self, provider, part, value):
        path = f"/resource_providers/{provider}"
        body = {part: value, "resource_provider_generation": self.call("GET", path)["generation"]}
        self.call("PUT", f"{path}/{part}", body)

    def allocate(self, consumer, allocations, kind=None):
        body = {
            "allocations": {provider: {"resources": amounts} for provider, amounts in allocations.items()},
            "project_id": "p1", "user_id": "u1", "consumer_generation": None,
        }  # fmt: skip
        typed = {"consumer_type": kind} if kind else {}
        self.call("PUT", f"/allocations/{consumer}", body | typed, 39 if kind else 28)

    def everything(self, *, generations=True):
        """The raw answer to each read, so that a fault in Earmark's own comparison cannot hide a loss."""
        providers = [p["uuid"] for p in self.call("GET", "/resource_providers")["resource_providers"]]
        parts = ("", "/inventories", "/traits", "/aggregates", "/allocations", "/usages")
        paths = [f"/resource_providers/{provider}{part}" for provider in providers for part in parts]
        paths += [f"/allocations/{consumer}" for consumer in (VM, OLD_VM, MIGRATION)]
        paths += ["/traits?name=startswith:CUSTOM_", "/resource_classes/CUSTOM_UNUSED"]
        return {path: _plain(self.call("GET", path), generations) for path in paths}


def _plain(value, generations):
    if isinstance(value, dict):
        return {k: _plain(v, generations) for k, v in value.items() if generations or "generation" not in k}
    return sorted(value, key=str) if isinstance(value, list) else value


def populate(service):
    for path in ("resource_classes/CUSTOM_UNUSED", "resource_classes/CUSTOM_SEAT", "traits/CUSTOM_T4"):
        service.call("PUT", f"/{path}")
    odd = {"total": 64, "reserved": 4, "allocation_ratio": 1.1, "min_unit": 2, "max_unit": 32, "step_size": 2}
    for provider, name, inventories in (
        (GPU, "gpu of nœud/1", {"VGPU": {"total": 4}, "CUSTOM_SEAT": {"total": 2}}),
        (HOST, "compute1", {"VCPU": odd, "MEMORY_MB": {"total": 4096}}),
        (FULL_HOST, "compute2", {"VCPU": {"total": 16}}),
        (POOL, "ceph", {"DISK_GB": {"total": 1000}}),
    ):
        service.call("POST", "/resource_providers", {"uuid": provider, "name": name})
        service.replace(provider, "inventories", inventories)
    # A child that is older than its parent.
    service.call("PUT", f"/resource_providers/{GPU}", {"name": "gpu of nœud/1", "parent_provider_uuid": HOST})
    service.replace(GPU, "traits", ["CUSTOM_T4", "HW_GPU_API_VULKAN"])
    service.replace(POOL, "traits", ["MISC_SHARES_VIA_AGGREGATE"])
    for provider in (HOST, POOL):
        service.replace(provider, "aggregates", [ZONE])
    held = {HOST: {"VCPU": 4, "MEMORY_MB": 512}, GPU: {"VGPU": 1}, POOL: {"DISK_GB": 20}}
    service.allocate(VM, held, "INSTANCE")
    service.allocate(OLD_VM, {FULL_HOST: {"VCPU": 9}})
    service.allocate(MIGRATION, {FULL_HOST: {"VCPU": 7}}, "MIGRATION")
    service.replace(FULL_HOST, "inventories", {"VCPU": {"total": 8, "max_unit": 8}})


def earmark_command(capfd, *words):
    """The exit status, and all that was printed."""
    capfd.readouterr()
    with pytest.raises(SystemExit) as exit:
        run(list(map(str, words)))
    return exit.value.code, "".join(capfd.readouterr())

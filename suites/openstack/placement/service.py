"""Any Placement service, as its administrator. Both environments import this."""

import json

import httpx


class Service:
    def __init__(self, url):
        self.url = url
        self.http = httpx.Client(base_url=url, timeout=300, trust_env=False, verify=False)

    def send(self, method, path, body=None, version=39, mend=()):
        """`mend` names faults that stock is to do without, from stock_mends.py."""
        headers = {
            "x-mend": " ".join(mend),
            "x-auth-token": "admin",
            "x-roles": "admin,service",
            "openstack-api-version": f"placement 1.{version}",
        }
        return self.http.request(method, path, json=body, headers=headers)

    def must(self, method, path, body=None, version=39):
        response = self.send(method, path, body, version)
        assert response.is_success, (self.url, method, path, body, response.text)
        return response.json() if response.content else None

    def replace(self, provider, what, value):
        """PUT a provider's inventories, traits or aggregates."""
        body = {what: value, "resource_provider_generation": self.generation(provider)}
        self.must("PUT", f"/resource_providers/{provider}/{what}", body)

    def generation(self, provider):
        return self.must("GET", f"/resource_providers/{provider}")["generation"]

    def empty(self):
        listed = self.must("GET", "/resource_providers")["resource_providers"]
        parents = {provider["uuid"]: provider["parent_provider_uuid"] for provider in listed}
        for provider in reversed(from_the_top(parents)):
            for consumer in self.must("GET", f"/resource_providers/{provider}/allocations")["allocations"]:
                self.must("DELETE", f"/allocations/{consumer}")
            self.must("DELETE", f"/resource_providers/{provider}")
        for trait in self.must("GET", "/traits?name=startswith:CUSTOM_")["traits"]:
            self.must("DELETE", f"/traits/{trait}")
        for kind in self.must("GET", "/resource_classes")["resource_classes"]:
            if kind["name"].startswith("CUSTOM_"):
                self.must("DELETE", f"/resource_classes/{kind['name']}")


def from_the_top(parents):
    """The keys of {provider: parent}, each after its parent."""

    def depth(provider):
        return 0 if provider is None else 1 + depth(parents[provider])

    return sorted(parents, key=depth)


def canonical(value):
    """Every list in these answers is a set."""
    if isinstance(value, dict):
        return {key: canonical(each) for key, each in sorted(value.items())}
    return sorted(map(canonical, value), key=json.dumps) if isinstance(value, list) else value

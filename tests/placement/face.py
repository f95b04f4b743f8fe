"""The Placement API on a fleet in memory, called without a socket."""

import json
import uuid
from typing import Any, NamedTuple
from urllib.parse import unquote

from earmark.api.auth import TrustingAuthenticator
from earmark.openstack.placement.app import PlacementApi
from earmark.openstack.placement.policy import DefaultPolicy


def uid(name):
    return str(uuid.uuid5(uuid.NAMESPACE_OID, name))


def consumer_body(taken, generation=None):
    """`taken` is {provider's name: {class: amount}}."""
    return {
        "allocations": {uid(name): {"resources": amounts} for name, amounts in taken.items()},
        "project_id": "project",
        "user_id": "user",
        "consumer_generation": generation,
        "consumer_type": "INSTANCE",
    }


def groups(count, resources="PGPU:1"):
    return "".join(f"&resources_G{n}={resources}" for n in range(count))


class Answer(NamedTuple):
    status: int
    headers: dict
    body: Any

    @property
    def error(self):
        return self.body["errors"][0]


class Face:
    """Providers and consumers go by name, and `uid` gives their uuids."""

    def __init__(self, memory, settings=None):
        self.memory = memory
        self.app = PlacementApi(memory, TrustingAuthenticator(), DefaultPolicy(), settings)

    def call(self, method, target, body=None, version=39, headers=(), root_path=""):
        path, _, query = target.partition("?")
        fields = {
            "host": "earmark.test",
            "x-auth-token": "admin",
            "x-roles": "admin,service",
            "content-type": "application/json",
            "openstack-api-version": f"placement 1.{version}",
            **dict(headers),
        }
        scope = {
            "method": method, "scheme": "http", "root_path": root_path, "path": unquote(path),
            "query_string": query.encode(), "headers": [(k.encode(), v.encode()) for k, v in fields.items()],
        }  # fmt: skip
        content = body if isinstance(body, bytes) else b"" if body is None else json.dumps(body).encode()
        sent = []

        async def receive():
            return {"type": "http.request", "body": content}

        async def send(message):
            sent.append(message)

        assert not any(self.app(scope, receive, send).__await__())
        answered = {k.decode(): v.decode() for k, v in sent[0]["headers"]}
        raw = b"".join(message["body"] for message in sent[1:])
        assert int(answered.get("content-length", len(raw))) == len(raw)
        is_json = answered.get("content-type") == "application/json"
        return Answer(sent[0]["status"], answered, json.loads(raw) if is_json else raw.decode())

    def must(self, *call, **options):
        answer = self.call(*call, **options)
        assert answer.status < 300, answer
        return answer.body

    def add(self, name, parent=None, *, traits=(), aggregates=(), **totals):
        body = {"name": name, "uuid": uid(name), "parent_provider_uuid": parent and uid(parent)}
        self.must("POST", "/resource_providers", body)
        self.stock(name, **totals)
        if traits:
            self.set(name, "traits", list(traits))
        if aggregates:
            self.set(name, "aggregates", [uid(aggregate) for aggregate in aggregates])

    def stock(self, name, **totals):
        self.set(name, "inventories", {resource: {"total": total} for resource, total in totals.items()})

    def set(self, name, what, value):
        path = f"/resource_providers/{uid(name)}"
        generation = self.must("GET", path)["generation"]
        self.must("PUT", f"{path}/{what}", {what: value, "resource_provider_generation": generation})

    def claim(self, consumer, taken):
        path = f"/allocations/{uid(consumer)}"
        return self.call("PUT", path, consumer_body(taken, self.must("GET", path).get("consumer_generation")))

    def release(self, consumer):
        self.must("DELETE", f"/allocations/{uid(consumer)}")

    def candidates(self, query, version=39):
        return self.must("GET", f"/allocation_candidates?{query}", version=version)["allocation_requests"]

    def offered(self, query, version=39):
        """For each candidate, the names of the providers that it takes from."""
        providers = self.memory.fleet.providers
        return [
            sorted(providers[p].name for p in each["allocations"]) for each in self.candidates(query, version)
        ]

"""Sends the API cases that ship with Placement to another service. It runs in .cache/openstack.

    gabbi_runner.py URL RESULTS.json FILE.yaml...

A file's fixture fills Placement's own database, in memory. The rows are copied to the service through its
API, and from then on only the service is asked.
"""

import json
import logging
import sys
import unittest
import warnings
from pathlib import Path
from unittest import mock

import sqlalchemy
from gabbi import handlers, httpclient, suitemaker, utils
from placement import db_api
from placement.tests.functional.fixtures import gabbits
from service import Service, from_the_top

INVENTORY = "total, reserved, min_unit, max_unit, step_size, allocation_ratio"
PROVIDER = "JOIN resource_providers p ON p.id = x.resource_provider_id"
CLASS = "JOIN resource_classes k ON k.id = x.resource_class_id"


def rows(query):
    with db_api.get_placement_engine().connect() as connection:
        return connection.execute(sqlalchemy.text(query)).all()


def grouped(query):
    """The rest of each row, by its first column."""
    groups = {}
    for key, *rest in rows(query):
        groups.setdefault(key, []).append(rest)
    return groups


def copy_providers(service):
    for table in ("resource_classes", "traits"):
        for (name,) in rows(f"SELECT name FROM {table} WHERE name LIKE 'CUSTOM%' ORDER BY id"):
            service.must("PUT", f"/{table}/{name}")
    listed = rows(
        "SELECT p.uuid, p.name, above.uuid FROM resource_providers p "
        "LEFT JOIN resource_providers above ON above.id = p.parent_provider_id ORDER BY p.id"
    )
    names, parents = {row[0]: row[1] for row in listed}, {row[0]: row[2] for row in listed}
    for uuid in from_the_top(parents):
        body = {"uuid": uuid, "name": names[uuid], "parent_provider_uuid": parents[uuid]}
        service.must("POST", "/resource_providers", body)
    traits = (
        f"SELECT p.uuid, t.name FROM resource_provider_traits x {PROVIDER} JOIN traits t ON t.id = x.trait_id"
    )
    for uuid, found in grouped(traits).items():
        service.replace(uuid, "traits", [name for (name,) in found])
    for uuid, found in grouped(
        f"SELECT p.uuid, a.uuid FROM resource_provider_aggregates x {PROVIDER} "
        "JOIN placement_aggregates a ON a.id = x.aggregate_id"
    ).items():
        # At 1.1 this costs no generation, as in the fixtures.
        service.must("PUT", f"/resource_providers/{uuid}/aggregates", [each for (each,) in found], version=1)
    for uuid, found in grouped(
        f"SELECT p.uuid, k.name, {INVENTORY} FROM inventories x {PROVIDER} {CLASS}"
    ).items():
        fields = INVENTORY.split(", ")
        service.replace(
            uuid, "inventories", {name: dict(zip(fields, rest, strict=True)) for name, *rest in found}
        )


def copy_consumers(service):
    held = grouped(f"SELECT x.consumer_id, p.uuid, k.name, x.used FROM allocations x {PROVIDER} {CLASS}")
    for consumer, project, user in rows(
        "SELECT c.uuid, j.external_id, u.external_id FROM consumers c "
        "JOIN projects j ON j.id = c.project_id JOIN users u ON u.id = c.user_id"
    ):
        allocations = {}
        for provider, name, used in held.get(consumer, ()):
            allocations.setdefault(provider, {"resources": {}})["resources"][name] = used
        if allocations:
            body = {"allocations": allocations, "project_id": project, "user_id": user}
            service.must("PUT", f"/allocations/{consumer}", body, version=12)


def match_generations(service):
    """Cases state generations outright. Writing the same inventory again adds one."""
    for uuid, generation in rows("SELECT uuid, generation FROM resource_providers"):
        path = f"/resource_providers/{uuid}/inventories"
        body = service.must("GET", path)
        while body["resource_provider_generation"] < generation:
            body = service.must("PUT", path, body)
        assert body["resource_provider_generation"] == generation, uuid


def outcomes(service, path):
    """For each case of a file: its name, and what went wrong or None."""
    cases = utils.load_yaml(yaml_file=str(path))
    (fixture_name,) = cases.pop("fixtures")
    with getattr(gabbits, fixture_name)(), warnings.catch_warnings(action="ignore"):
        service.empty()
        copy_providers(service)
        copy_consumers(service)
        match_generations(service)
        address = service.http.base_url
        suite = suitemaker.test_suite_from_dict(
            unittest.TestLoader(), path.stem, cases, str(path.parent), address.host, address.port, None, None,
            handlers=[handler() for handler in handlers.RESPONSE_HANDLERS],
        )  # fmt: skip
        found = []
        for case, stated in zip(suite, cases["tests"], strict=True):
            result = unittest.TestResult()
            case.test_data["timeout"] = 300
            case.run(result)
            troubles = [text for _, text in (*result.errors, *result.failures, *result.skipped)]
            found.append((stated["name"], troubles[0][-1500:] if troubles else None))
    return found


def main(url, results, *files):
    logging.disable(logging.WARNING)
    service = Service(url)
    # Left alone, gabbi makes a client for each case, and loads every CA certificate each time.
    transport = httpclient.Http(cert_validate=False)
    transport.client = service.http
    with mock.patch.object(httpclient, "get_http", return_value=transport):
        Path(results).write_text(json.dumps({Path(f).stem: outcomes(service, Path(f)) for f in files}))


if __name__ == "__main__":
    main(*sys.argv[1:])

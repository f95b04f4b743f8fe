"""A member tries every route of both APIs, the page and the metrics, and finds nothing of another project.

Every name that is not the member's has `zz` in it. A new route fails here until it is put into `CLOSED`, or
is opened in api/service/members and given a call in `OPEN`.
"""

import json
import re
from urllib.parse import quote

import pytest

from earmark.api.service import HANDLERS
from earmark.api.web import page
from earmark.core.actions import SYSTEM
from earmark.openstack.placement import routing
from tests.support.faces import Faces
from tests.support.fleets import add_hosts, cards, host, vm

CLOSED = """
    POST /v1/apply
    GET /v1/cards
    GET /v1/findings
    GET /v1/hosts
    PUT /v1/hosts/{name}
    PATCH /v1/hosts/{name}
    DELETE /v1/hosts/{name}
    POST /v1/hosts/{name}/adopt
    PUT /v1/hosts/{name}/bound-cards
    GET /v1/hosts/{name}/bound-cards
    DELETE /v1/hosts/{name}/bound-cards
    GET /v1/hosts/{name}/cards/{address}
    PATCH /v1/hosts/{name}/cards/{address}
    GET /v1/hosts/{name}/evidence
    GET /v1/hosts/{name}/orders
    POST /v1/hosts/{name}/report
    PUT /v1/hosts/{name}/rollouts/{rollout}
    PATCH /v1/hosts/{name}/rollouts/{rollout}
    DELETE /v1/hosts/{name}/rollouts/{rollout}
    PUT /v1/models/{name}
    DELETE /v1/models/{name}
    POST /v1/nova/capacity
    POST /v1/nova/groups
    PUT /v1/nova/instances/{uuid}
    POST /v1/nova/plans
    POST /v1/nova/resilience
    POST /v1/plans
    PUT /v1/projects/{name}
    DELETE /v1/projects/{name}
    POST /v1/resilience
    POST /v1/tokens
    GET /v1/tokens
    DELETE /v1/tokens/{name}
    GET /v1/violations
    POST /v1/waves
"""
APART = {"policy": "anti-affinity"}
# In an order in which each succeeds: what the member calls the thing in the path, and the body.
OPEN = {
    "PUT /v1/groups/{name}": ("own", APART),
    "PUT /v1/claims/{name}": ("own", vm(groups=["own"], duration=900)),
    "POST /v1/claims/{name}/extend": ("own", {"seconds": 5}),
    "PUT /v1/requests/{name}": ("job", {"claims": [vm(16, host="full")], "duration": 900}),
    "GET /v1/requests/{name}": ("job", None),
    "PATCH /v1/requests/{name}": ("job", {"deadline": None}),
    "POST /v1/requests/{name}/extend": ("job", {"seconds": 5}),
    "GET /v1/requests": (None, None),
    "GET /v1/queue": (None, None),
    "POST /v1/queue/earliest": (None, {"claims": [vm()], "duration": 900}),
    "DELETE /v1/requests/{name}": ("job", None),
    "POST /v1/claims": (None, {"claims": [vm(name="spare")]}),
    "PATCH /v1/claims/{name}": ("own", {"tags": {"a": "b"}}),
    "POST /v1/claims/{name}/start": ("own", None),
    "POST /v1/claims/{name}/confirm": ("own", None),
    "POST /v1/claims/{name}/park": ("own", None),
    "POST /v1/claims/{name}/resume/queue": ("own", None),
    "POST /v1/claims/{name}/resume": ("own", None),
    "POST /v1/claims/{name}/move": ("own", None),
    "POST /v1/claims/{name}/move/confirm": ("own", None),
    "POST /v1/claims/{name}/move/revert": ("moving", None),
    "PUT /v1/claims/{name}/groups/{group}": ("own", None),
    "DELETE /v1/claims/{name}/groups/{group}": ("own", None),
    "GET /v1/claims": (None, None),
    "GET /v1/claims/{name}": ("tangled", None),
    "GET /v1/claims/{name}/history": ("tangled", None),
    "GET /v1/groups": (None, None),
    "GET /v1/groups/{name}": ("db", None),
    "POST /v1/claims/{name}/abort": ("spare", None),
    "DELETE /v1/claims/{name}": ("own", None),
    "DELETE /v1/groups/{name}": ("own", None),
    "GET /v1/projects": (None, None),
    "GET /v1/projects/{name}": ("mine", None),
    "POST /v1/claims/{name}/give-up": ("overdue", None),
    "GET /v1/usage": (None, None),
    "GET /v1/changes": (None, None),
    "GET /v1/hosts/{name}": ("kept", None),
    "GET /v1/models": (None, None),
    "GET /v1/models/{name}": ("T4", None),
    "POST /v1/capacity": (None, {"shape": vm(groups=["db"])}),
}
# A field that gives a right, or names a claim, a group or a project, must be checked on the way in.
CHECKED_FIELDS = """
    add add_like claims force grace group groups override partitions priority project remove remove_selector
    within
"""
FREE_FIELDS = """
    after aggregates anywhere by deadline devices duration expect from hard host huge_pages isolate
    labels limit max_per_domain near_nic nic_profile partition parts pinned policy preemptible
    relax_labels requeue resources same_subtree scope seconds shape start state step
    still_held tag tags tightest to traits ttl user wait
"""
ROUTES = {f"{route.method} {route.path}": route for route in HANDLERS}
# What a member might guess, misspell, or share with another project.
GUESSES = [
    "zzteam",
    "zzteam:db-1",
    "zzteam:zzvm",
    "zzvm",
    "zzgroup",
    "zzgone",
    "zzjob",
    "zzteam:zzfull",
    "z-zgroup",
    "zz",
    "db-1",
    "db",
]
_QUEUES_OWN = ("Hold(", "RunTimes(")


class World:
    def __init__(self, faces):
        self.faces = faces
        self.start = faces.client.cursor()
        admin = faces.client
        admin.put_project("org", {"limit": {"VCPU": 200}})
        admin.put_project("mine", {"parent": "org"})
        admin.put_project("zzteam", {"parent": "org", "guarantee": {"T4": 3}, "max_priority": 9})
        add_hosts(admin, 4, host(16, cards=cards(1, "T4"), labels={"team": "zzteam"}))
        admin.put_host("kept", host(16, projects=["zzteam"]))
        self.mine = admin.create_token("mine", "member", project="mine").secret
        self.theirs = admin.create_token("zztoken", "member", project="zzteam").secret
        self._fill(self.theirs, "zzvm", "zzgroup", "zzgone")
        self._fill(self.mine, "moving", "spare-group", "gone")
        self._tangle(admin)
        self._contend(admin)
        self.foreign = self.records_of_others()
        self.uuids = [claim.uuid for claim in admin.claims() if claim.project != "mine"]

    def _fill(self, token, claim, group, gone):
        for method, path, body in [
            ("PUT", "/v1/groups/db", APART),
            ("PUT", f"/v1/groups/{group}", APART),
            ("PUT", "/v1/claims/db-1", vm(1, gpu="T4-4Q", host="h1", groups=["db"], tags={"of": claim})),
            ("PUT", f"/v1/claims/{claim}", vm(groups=[group])),
            ("POST", f"/v1/claims/{claim}/move", None),
            ("PUT", f"/v1/claims/{gone}", vm()),
            ("DELETE", f"/v1/claims/{gone}", None),
        ]:
            assert self.faces.begin(method, path, token, json=body).result().is_success

    def _tangle(self, admin):
        """An operator mixes the projects up in every way that it can."""
        admin.put_group("zzgroup", APART)
        admin.claim("zzvm", vm(host="h2", groups=["zzgroup", "mine:db"], project="zzteam", user="zzuser"))
        admin.claim("tangled", vm(project="zzteam", user="zzuser", host="h4"))
        admin.release("tangled")
        override = {"groups": ["zzgroup"], "reason": "beside zzvm"}
        admin.claim("tangled", vm(project="mine", host="h3", groups=["zzgroup"], override=override))
        admin.join("tangled", "zzteam:db")
        admin.join("mine:db-1", "zzteam:db", force=True)
        admin.put_group("zzgone", APART)
        admin.join("tangled", "zzgone")
        admin.leave("tangled", "zzgone")
        admin.delete_group("zzgone")

    def _contend(self, admin):
        """The other team evicts some of the member's claims, and is ahead of it in the line."""
        for name, place in (("noticed", "full"), ("overdue", "other"), ("reprieved", "small")):
            admin.put_host(place, host(16))
            admin.claim(name, vm(8, project="mine", preemptible=True, host=place, grace=3600))
            admin.confirm(name)
            body = {"claims": [vm(16, host=place, name=f"zz{place}")], "priority": 9}
            answer = self.faces.begin("PUT", f"/v1/requests/zz{place}", self.theirs, json=body).result()
            assert answer.json()["state"] == "preempting"
        admin.cancel("zzteam:zzsmall")
        admin.request("zzjob", {"claims": [vm(16, host="full")], "project": "zzteam", "priority": 5})

    def records_of_others(self):
        records = self.faces.run(self.faces.ledger.submit(lambda turn: turn.fleet.records(), SYSTEM))
        # The member gives up its room on one host, and so lets a request in there.
        shown = (repr(record) for record in records if getattr(record, "project", None) != "mine")
        return sorted(text for text in shown if "zzother" not in text and not text.startswith(_QUEUES_OWN))

    def call(self, method, path, body=None, said="", **query):
        """The member's call. Its answer may repeat what it `said`, and have nothing else of others."""
        headers = {"OpenStack-API-Version": "placement 1.39"}
        answer = self.faces.begin(method, path, self.mine, headers, json=body, params=query).result()
        text = (answer.text + str(answer.headers)).replace(said, "")
        assert "zz" not in text, (method, path, body, query, answer.text)
        assert not [uuid for uuid in self.uuids if uuid in text], (method, path, answer.text)
        assert answer.status_code < 500
        return answer

    def try_route(self, key, name, body=None, said="", **query):
        method, path = key.split()
        return self.call(method, re.sub(r"\{\w+\}", quote(name or ""), path), body, said, **query)


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    with Faces(tmp_path_factory.mktemp("walk") / "earmark.db") as faces:
        world = World(faces)
        yield world
        assert world.records_of_others() == world.foreign


def test_every_route_has_a_decision():
    closed = set(re.findall(r"[A-Z]+ \S+", CLOSED))
    assert sorted(ROUTES.keys() - closed - OPEN.keys()) == []
    assert closed | OPEN.keys() == ROUTES.keys()


def test_every_field_that_a_member_can_send_has_a_decision():
    kinds = [kind for key in OPEN for kind in (ROUTES[key].body, ROUTES[key].query) if kind]
    fields = {field for kind in kinds for field in kind.__struct_encode_fields__}
    assert fields == set(CHECKED_FIELDS.split()) | set(FREE_FIELDS.split())


def test_the_closed_routes_refuse(world):
    for key in re.findall(r"[A-Z]+ \S+", CLOSED):
        assert world.try_route(key, "h1", {}).status_code == 403, key


def test_the_open_routes_serve_the_member_and_reach_nothing_of_others(world):
    for key, (name, body) in OPEN.items():
        answer = world.try_route(key, name, body)
        assert answer.is_success, (key, answer.text)
        for guess in [*GUESSES[:-2], *world.uuids] if name else ():
            makes_its_own = key.startswith("PUT") and key.endswith("{name}")
            query = {"dry_run": "true"} if makes_its_own else {}
            status = world.try_route(key, guess, body, guess, **query).status_code
            assert status == (200 if makes_its_own else 404), (key, guess)


@pytest.mark.parametrize("guess", GUESSES)
def test_no_field_of_a_body_or_a_query_leads_to_others(world, guess):
    bodies = [vm(groups=[guess]), vm(host=guess), vm(project=guess), vm(gpu=guess), vm(99, user=guess)]
    for body in [*bodies, vm(partitions={guess: "a"}), vm(labels={"team": guess}, host="h1", vcpu=99)]:
        world.call("PUT", "/v1/claims/new", body, guess, dry_run="true")
        world.call("POST", "/v1/claims", {"claims": [body | {"name": "new"}]}, guess, dry_run="true")
        world.call("PUT", "/v1/requests/new", {"claims": [body]}, guess, dry_run="true")
        world.call("POST", "/v1/queue/earliest", {"claims": [body], "duration": 60}, guess)
        world.call("POST", "/v1/capacity", {"shape": body}, guess)
        world.call("POST", "/v1/capacity", {"shape": vm(), "project": guess}, guess)
        world.call("GET", "/ui/data/fit", said=guess, spec=json.dumps(body))
    for key in (key for key in OPEN if ROUTES[key].query):
        for field in ROUTES[key].query.__struct_fields__:
            world.try_route(key, "db-1", None, guess, **{field: guess})
    world.call("PUT", f"/v1/claims/db-1/groups/{guess}", {}, guess, dry_run="true")
    assert world.call("GET", "/ui/data/search", text=guess).status_code == 200


def test_refusals_that_others_cause_name_none_of_them(world):
    refusals = [
        world.call("POST", "/v1/claims/tangled/move", {"host": "h2"}),
        world.call("POST", "/v1/claims/tangled/move", {"host": "h1"}),
        world.call("PUT", "/v1/claims/new", vm(host="h2", groups=["db"])),
        world.call("PUT", "/v1/claims/new", vm(host="h1", gpu="T4-16Q")),
        world.call("PUT", "/v1/claims/new", vm(host="kept")),
        world.call("PUT", "/v1/claims/new", vm(200)),
        world.call("PUT", "/v1/claims/new", vm(host="h4", gpu="T4-16Q")),
        world.call("PUT", "/v1/claims/new", vm(host="full")),
        world.call("DELETE", "/v1/groups/db"),
    ]
    assert [answer.status_code for answer in refusals] == [409] * len(refusals)


def test_every_page_of_a_list_is_its_own(world):
    for path in ("/v1/claims", "/v1/groups"):
        pages = [world.call("GET", path, limit=1).json()]
        while pages[-1]["next"]:
            pages.append(world.call("GET", path, limit=1, after=pages[-1]["next"].split("after=")[1]).json())
        kind = path.removeprefix("/v1/")
        assert [one for each in pages for one in each[kind]] == world.call("GET", path).json()[kind]
        assert len(pages) > 1


def test_the_accounts_are_its_own(world):
    def rows(by):
        return {row["name"] for row in world.call("GET", "/v1/usage", by=by).json()["usage"]}

    assert rows("project") == {"mine"}
    assert rows("user") == {"mine", None}
    assert rows("claim") >= {"db-1", "tangled"}
    assert rows("model") >= {"T4"}


def test_history_has_only_the_members_own_claims_of_that_name(world):
    def actions(name):
        return [event["action"] for event in world.call("GET", f"/v1/claims/{name}/history").json()["events"]]

    assert actions("tangled") == ["claimed", "joined", "joined", "left"]
    assert actions("reprieved") == ["claimed", "confirmed", "evicting", "reprieved"]
    assert actions("gone") == ["claimed", "released"]
    world.faces.client.claim("given", vm(project="mine"))
    world.faces.client.release("given")
    assert actions("given") == ["claimed", "released"]


def test_the_stream_has_all_of_its_own_and_waits_through_the_rest(world):
    stream = world.call("GET", "/v1/changes", after=world.start).json()
    changed = {
        (c["kind"], c["name"], c["removed"]) for commit in stream["commits"] for c in commit["changed"]
    }
    assert {("claim", "db-1", False), ("claim", "gone", True), ("group", "db", False)} <= changed
    assert {kind for kind, _, _ in changed} == {"claim", "group", "model"}
    query = {"after": stream["cursor"], "wait": 50}
    waiting = world.faces.begin("GET", "/v1/changes", world.mine, params=query)
    world.faces.client.claim("zzpassing", vm(project="zzteam"))
    world.faces.client.release("zzpassing")
    world.faces.client.claim("awaited", vm(project="mine"))
    assert [[c["name"] for c in commit["changed"]] for commit in waiting.result().json()["commits"]] == [
        ["awaited"]
    ]


def test_the_stream_says_when_a_group_leaves_its_project_and_nothing_of_any_other(world):
    admin = world.faces.client
    cursor = admin.cursor()
    for name, project in (("given", "mine"), ("lent", "mine"), ("mine:zzodd", "zzteam")):
        admin.put_group(name, APART | {"project": project})
    admin.put_group("lent", APART | {"project": "zzteam"})
    for name in ("mine:zzodd", "lent", "given"):
        admin.delete_group(name)
    commits = world.call("GET", "/v1/changes", after=cursor).json()["commits"]
    assert [(each["name"], each["removed"]) for commit in commits for each in commit["changed"]] == [
        ("given", False),
        ("lent", False),
        ("lent", True),
        ("given", True),
    ]


def test_the_placement_api_and_the_metrics_refuse(world):
    for (length, *steps), methods in routing._ROUTES.items():
        path = "/" + "/".join([part for step in steps for part in (step, world.uuids[0])][:length])
        for method in methods:
            assert world.call(method, path, {}, project_id="zzteam").status_code == 403, (method, path)
    assert len(routing._ROUTES) > 10
    assert world.call("GET", "/metrics").status_code == 403


def test_the_page_is_the_members_own(world):
    answers = {
        "/ui/data/fleet": ({}, 200),
        "/ui/data/host": ({"name": "h1"}, 403),
        "/ui/data/search": ({"text": "db"}, 200),
        "/ui/data/fit": ({"spec": json.dumps(vm())}, 200),
    }
    assert answers.keys() == page._READS.keys()
    for path, (query, status) in answers.items():
        assert world.call("GET", path, **query).status_code == status
    assert world.call("GET", "/ui").status_code == 200
    assert world.call("GET", "/ui/data/fleet").json()["project"] == "mine"
    found = world.call("GET", "/ui/data/search", text="DB").json()
    assert (found["claims"], found["groups"]) == (["db-1"], ["db"])

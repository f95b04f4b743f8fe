import json
import re
import uuid
from pathlib import Path

from earmark.api import web
from earmark.core.actions import SYSTEM
from earmark.core.actions.catalogue import card_from
from earmark.core.model import Binding, BoundCard, BoundCards, Claim, Holding, Inventory, Provider
from earmark.core.wire.hosts import CardSpec
from tests.support.faces import Faces
from tests.support.fleets import add_hosts, cards, host, vm

STATIC = Path(web.__file__).parent / "static"
READS = ["fleet", "host?name=h1", "search?text=a", 'fit?spec={"resources":{"VCPU":1}}']


def test_the_page_and_its_data_are_for_readers_of_the_whole_fleet_with_no_redirect(faces):
    add_hosts(faces.client, 1)
    reader = faces.client.create_token("r", "reader").secret
    one_host = faces.client.create_token("h", "host", host="h1").secret

    def statuses(token):
        paths = ["/ui", "/ui/", *(f"/ui/data/{read}" for read in READS)]
        return {faces.begin("GET", path, token).result().status_code for path in paths}

    assert [statuses(token) for token in (reader, "", "wrong", one_host)] == [{200}, {401}, {401}, {403}]
    faces.client.revoke_token("r")
    assert statuses(reader) == {401}
    assert faces.begin("POST", "/ui").result().status_code == 405


def test_every_file_is_its_own_and_comes_under_a_strict_policy(faces):
    for path in ("/ui", "/ui/"):
        page = faces.get(path, "")
        policy = page.headers["content-security-policy"]
        assert "default-src 'none'" in policy
        assert "unsafe" not in policy
        files = re.findall(r'(?:src|href)="([^#"]+)"', page.text)
        assert {faces.get(page.url.join(file).path, "").status_code for file in files} == {200}
    for file in STATIC.iterdir():
        assert not re.search(r"https?://(?!www\.w3\.org/2000/svg)", file.read_text())
    tag = {"If-None-Match": faces.get("/ui/main.js").headers["etag"]}
    assert faces.begin("GET", "/ui/main.js", headers=tag).result().status_code == 304
    assert faces.get("/ui/%2e%2e/page.py").status_code == 404


def test_a_poll_brings_only_the_hosts_that_changed_from_any_replica(faces, tmp_path):
    with Faces(tmp_path / "earmark.db") as other:
        add_hosts(faces.client, 3, host(8, 1024, cards=cards(2), labels={"rack": "r"}))
        whole = other.get("/ui/data/fleet").json()
        assert (whole["whole"], len(whole["hosts"])) == (True, 3)
        assert len(faces.get("/ui/data/fleet").json()["hosts"]) == 3
        poll = faces.begin("GET", "/ui/data/fleet", params={"since": whole["revision"], "wait": 50})
        faces.client.claim("a", vm(2, 256, "A100-20C", host="h2"))
        row = [
            "h2",
            "up",
            {"rack": "r"},
            {"VCPU": [2, 8], "MEMORY_MB": [256, 1024]},
            [0.5, 2],
            ["A100-40GB"],
            1,
            [],
        ]
        assert poll.result().json()["hosts"] == [row]
        assert other.get("/ui/data/fleet", since=whole["revision"]).json()["hosts"] == [row]
    assert faces.get("/ui/data/fleet", since=10**6).json()["whole"]


def slices(faces, name):
    cards = faces.get("/ui/data/host", name=name).json()["cards"]
    return [[(d["claim"], d["state"], d["at"], d["size"]) for d in card["devices"]] for card in cards]


def test_a_card_is_its_slots_and_their_owners_with_both_ends_of_a_move(faces):
    add_hosts(faces.client, 2, host(cards=cards(1, mode="mig")))
    start = faces.client.claim("a", vm(gpu="3g.20gb", host="h1")).devices[0].start
    moved = faces.client.move("a").move.devices[0].start
    assert slices(faces, "h1") == [[("a", "held", start, 4)]]
    assert slices(faces, "h2") == [[("a", "arriving", moved, 4)]]


def test_the_cards_of_a_host_that_nova_owns(faces):

    root, vm_id = str(uuid.uuid4()), str(uuid.uuid4())

    def build(turn):
        card = card_from(turn.fleet, CardSpec(address="41", model="T4"), "")
        turn.fleet.put(Provider(root, "nova-1", root, inventories={"VGPU": Inventory(4)}))
        turn.fleet.put(
            BoundCards("nova-1", (BoundCard(card, (Binding("nova-1", "VGPU", "T4-4Q", made=2),)),))
        )
        turn.fleet.put(Claim(vm_id, Holding(None, {root: {"VGPU": 1}})))

    faces.run(faces.ledger.submit(build, SYSTEM))
    assert slices(faces, "nova-1") == [[(vm_id, "active", 0, 4), (None, "idle", 4, 4)]]
    assert faces.get("/ui/data/fleet").json()["hosts"][0][4:] == [[0.5, 1], ["T4"], 1, []]


def test_search_finds_any_part_of_a_name_in_any_case_and_counts_what_it_leaves_out(faces):
    def search(text):
        return faces.get("/ui/data/search", text=text).json()

    add_hosts(faces.client, 1)
    faces.client.put_group("my-DB", {"policy": "affinity"})
    claims = [faces.client.claim(name, vm()) for name in ("da", "old-db", "Db", "db-1", "db-2")]
    faces.client.release("db-2")
    assert search("DB") == {
        "claims": ["Db", "db-1", "old-db"],
        "groups": ["my-DB"],
        "released": ["db-2"],
        "more": 0,
    }
    assert search(claims[0].uuid)["claims"] == ["da"]
    assert search(claims[4].uuid)["released"] == ["db-2"]
    faces.client.claim_all([vm(name=f"web-{n}") for n in range(11)])
    assert (search("eb-")["claims"], search("eb-")["more"]) == ([f"web-{n}" for n in range(8)], 3)


def test_would_it_fit_takes_nothing(faces):
    add_hosts(faces.client, 1)
    faces.client.claim("this VM", vm())
    before = faces.client.cursor()
    assert faces.get("/ui/data/fit", spec=json.dumps(vm(63))).json()["claim"]["host"] == "h1"
    assert "63 VCPU" in faces.get("/ui/data/fit", spec=json.dumps(vm(64))).json()["refusal"]["hint"]
    assert faces.get("/ui/data/fit", spec="{").status_code == 400
    assert faces.client.cursor() == before

"""A card's state as the API, the metrics, the page and a claim's history show it."""

from earmark.core.wire.agents import Report
from earmark.core.wire.decoding import convert
from earmark.core.wire.hosts import HostSpec
from tests.support.faces import Faces
from tests.support.fleets import cards, host, vm

FIRST = "0000:41:00.0"
SECOND = "0000:42:00.0"


def test_a_failure_and_a_cordon_show_everywhere_and_outlast_a_restart(tmp_path):
    hardware = convert(host(cards=cards(2, "T4")), HostSpec)
    with Faces(tmp_path / "earmark.db") as faces:
        client = faces.client
        client.put_host("h1", hardware)
        client.claim("vm", vm(gpu="T4-4Q"))
        for sequence in (1, 2):
            faults = {FIRST: ["Xid 79."]}
            client.report(
                "h1", Report(boot_id="b", sequence=sequence, version="", hardware=hardware, faults=faults)
            )
        patch = {"state": "cordoned", "reason": "<b>On loan</b>"}
        assert faces.begin("PATCH", f"/v1/hosts/h1/cards/{SECOND}", json=patch).result().status_code == 200
    with Faces(tmp_path / "earmark.db") as faces:
        assert [event.action for event in faces.client.history("vm")].count("card_failed") == 1
        drawn = faces.get("/ui/data/host", name="h1").json()["cards"]
        assert [(card["state"], card["reason"]) for card in drawn] == [
            ("failed", "Xid 79."),
            tuple(patch.values()),
        ]
        metrics = faces.get("/metrics").text
        assert all(f'earmark_cards{{state="{state}"}} 1.0' in metrics for state in ("failed", "cordoned"))
        read = faces.get("/v1/hosts/h1").json()
        # Released clients refuse any other key in a card.
        assert [set(card) for card in read["cards"]] == [{"address", "model", "mode"}] * 2
        sent_back = faces.begin("PUT", "/v1/hosts/h1", json=read).result().json()
        assert [card["claims"] for card in sent_back["out_of_service"]] == [["vm"], []]

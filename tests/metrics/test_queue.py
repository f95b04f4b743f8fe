from tests.metrics.test_metrics import patient, scrape  # noqa: F401
from tests.support.fleets import add_hosts, vm


def test_waits_and_notices_are_measured(faces):
    client = faces.client
    add_hosts(client, 1)
    client.claim("low", vm(64, preemptible=True))
    client.confirm("low")
    client.request("urgent", {"claims": [vm(64)], "priority": 1})
    client.request("later", {"claims": [vm(64)]})
    seen = scrape(faces)
    assert (seen["requests", "preempting"], seen["requests", "waiting"]) == (1, 1)
    assert seen["eviction_notices_total", "priority"] == seen["claims_under_notice",] == 1
    assert seen["claims_overstaying",] == seen["wait_seconds_count",] == 0
    assert seen["longest_wait_seconds",] > 0

    client.release("low")
    assert client.wait_for("urgent").state == "granted"
    seen = scrape(faces)
    assert (seen["wait_seconds_count",], seen["claims_under_notice",]) == (1, 0)

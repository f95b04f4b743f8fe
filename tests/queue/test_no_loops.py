from tests.support.fleets import cards, host, vm


def test_a_borrower_does_not_evict_a_claim_that_its_guarantee_would_bring_straight_back(memory):
    client = memory.client
    client.put_host("h", host(cards=cards(6, "T4", mode="passthrough")))
    client.put_project("a", {"guarantee": {"T4": 2}})
    low = {"project": "a", "preemptible": True, "requeue": True}
    for name, count in (("small", 1), ("large", 3)):
        client.request(name, {"claims": [vm(gpu="T4", count=count)], **low})
        client.confirm(name)
    whole = {"claims": [vm(gpu="T4", count=6)], "project": "b", "preemptible": True, "priority": 1}
    assert client.request("whole", whole).state == "waiting"
    assert [claim.eviction for claim in client.claims()] == [None, None]

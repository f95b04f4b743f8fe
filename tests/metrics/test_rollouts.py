import re

from tests.support.fleets import add_hosts


def test_hosts_are_counted_by_their_step_in_a_rollout(faces):
    client = faces.client
    add_hosts(client, 3)
    for name in ("h1", "h2", "h3"):
        client.enrol(name, "r", runner="one")
    client.take_step("h1", "r", {"runner": "one", "step": "done", "force": True})
    client.take_step("h2", "r", {"runner": "one", "step": "draining"})

    def counts():
        found = re.findall(r'earmark_rollout_hosts\{step="(\w+)"\} ([\d.]+)', faces.get("/metrics").text)
        return {step: float(count) for step, count in found if float(count)}

    assert counts() == {"waiting": 1, "draining": 1}
    client.take_step("h2", "r", {"runner": "one", "step": "draining", "failure": "It would not move."})
    assert counts() == {"waiting": 1, "failed": 1}

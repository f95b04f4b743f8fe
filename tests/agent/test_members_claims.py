"""Two teams' VMs of one name, started by the real hook and evicted by the real agent."""

from earmark.agent.loop import Agent
from earmark.client.domain_xml import read_domain
from tests.agent.fake_sysfs import T4
from tests.agent.rig import definition
from tests.agent.test_evictions import Hypervisor, at_once
from tests.members.teams import Teams

HALF = {"devices": [{"profile": "T4-8Q"}]}


def start(host, member, domain, claim):
    host.libvirt.define(member.domain_xml(claim, definition(domain)))
    host.libvirt.start(domain)


def test_each_team_runs_its_db_1_and_an_eviction_stops_the_right_one(memory, with_card):
    host = with_card(T4, settings={"on_eviction": "shutdown"})
    host.libvirt.stop_guest = lambda guest, how: host.libvirt.stop(guest.domain.name)
    host.agent = Agent(host.environment, Hypervisor(host.libvirt), at_once)
    teams = Teams(memory)
    teams.declare("vision", parent="org", max_priority=1)
    start(host, teams.vision, "vision:db-1", teams.vision.claim("db-1", HALF))
    start(host, teams.speech, "speech:db-1", teams.speech.claim("db-1", HALF | {"preemptible": True}))
    host.settle(1)
    assert [(claim.name, claim.state) for claim in teams.speech.claims()] == [("db-1", "active")]
    assert len(host.sysfs.devices()) == 2
    assert not list(teams.admin.findings())

    assert teams.vision.request("db-2", {"claims": [HALF], "priority": 1}).state == "preempting"
    host.settle(1).settle(1)
    assert host.libvirt.running == {"vision:db-1"}
    assert list(teams.speech.claims()) == []
    [claim] = teams.vision.get_request("db-2").claims
    start(host, teams.vision, "vision:db-2", claim)
    assert read_domain(host.libvirt.defined["vision:db-2"]).claim == claim.uuid
    assert teams.vision.get_claim("db-2").state == "active"

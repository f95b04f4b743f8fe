from playwright.sync_api import expect

from suites.browser.chromium import sign_in
from tests.support.fleets import host

REASON = "<b>A fan</b> rattles."


def test_a_hosts_page_says_who_cordoned_it_and_how_far_its_rollout_is(page, server):
    with server.client() as client:
        client.put_host("h1", host())
        client.enrol("h1", "driver-580", runner="one")
        client.take_step("h1", "driver-580", {"runner": "one", "step": "draining", "reason": REASON})
        sign_in(page, server, server.token, "#/host/h1")
        facts = page.locator("main dl")
        expect(facts).to_contain_text(REASON)
        expect(facts).to_contain_text(f"by {client.get_host('h1').cordon.author}")
        expect(facts).to_contain_text("Rollout driver-580draining")
        client.take_step("h1", "driver-580", {"runner": "one", "step": "done", "force": True})
        expect(facts).to_have_count(0)

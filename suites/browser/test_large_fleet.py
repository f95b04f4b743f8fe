from playwright.sync_api import expect

from suites.browser.chromium import sign_in
from suites.browser.fleets import racks
from tests.support.fleets import vm


def test_ten_thousand_hosts_are_drawn_as_they_come_into_view_and_sent_only_when_they_change(page, server):
    with server.client(timeout=600) as client:
        client.apply(racks(10_000, per_rack=40, most_vms=0))
        sign_in(page, server)
        expect(page.locator(".stat").first).to_contain_text("10,000")
        expect(page.locator(".rack")).to_have_count(250)
        page.locator(".map a").first.press("End")
        last = page.locator(".map a:focus")
        expect(last).to_have_accessible_name("mig-250-40, up, 0% used")
        assert page.locator(".map a").count() < 10_000
        with page.expect_response(lambda r: "since=" in r.url and r.json()["hosts"]) as poll:
            client.claim("a", vm(48, host="mig-250-40"))
        assert [row[0] for row in poll.value.json()["hosts"]] == ["mig-250-40"]
        expect(last).to_have_accessible_name("mig-250-40, up, 50% used")

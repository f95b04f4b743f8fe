"""The page as a member sees it."""

import re

from playwright.sync_api import expect

from suites.browser.chromium import sign_in
from tests.support.fleets import add_hosts, vm


def test_a_member_has_its_own_view(page, server):
    with server.client() as admin:
        add_hosts(admin, 2)
        admin.put_project("vision", {"limit": {"VCPU": 100}})
        admin.put_project("speech", {})
        admin.claim("secret", vm(project="speech", host="h1"))
        admin.request("secret-job", {"claims": [vm(64, host="h1")], "project": "speech"})
        token = admin.create_token("ada", "member", project="vision").secret
    with server.client(token) as member:
        member.put_group("db", {"policy": "anti-affinity"})
        member.claim("db-1", vm(groups=["db"], tags={"env": "prod"}))
        member.request("train", {"claims": [vm(64, host="h1")]})
        sign_in(page, server, token, "#/audit")
        expect(page.get_by_text("Those of the project vision")).to_be_visible()
        for tab in ("Fleet", "Violations", "Audit"):
            expect(page.get_by_role("link", name=tab)).to_be_hidden()
        member.claim("web-1", vm())
    names = page.locator("tbody td:first-child")
    expect(names).to_have_text(["db-1", "web-1"])
    page.get_by_label("Tag").fill("env=prod")
    page.get_by_label("Tag").press("Enter")
    expect(names).to_have_text(["db-1"])

    page.get_by_role("link", name="db-1").click()
    expect(page.get_by_role("cell", name="claimed")).to_be_visible()
    expect(page.locator("main a[href^='#/host']")).to_have_count(0)
    page.get_by_role("link", name="db", exact=True).click()
    expect(page.get_by_role("heading", name="Members (1)")).to_be_visible()

    for tab, own in (("Queue", "train"), ("Projects", "vision")):
        page.get_by_role("navigation").get_by_role("link", name=tab).click()
        page.locator("main").get_by_role("link", name=own).first.click()
        expect(page.get_by_role("heading", level=1)).to_contain_text(own)
        expect(page.locator("main [aria-busy], main .trouble")).to_have_count(0)
        expect(page.locator("main")).not_to_contain_text(re.compile("secret|speech"))

    page.get_by_role("combobox", name="Find a claim or group").fill("e")
    expect(page.get_by_role("option")).to_have_text(["web-1claim"])
    page.goto(f"{server.url}/ui#/fit?vcpu=2")
    expect(page.get_by_role("heading", name="Yes, on h")).to_be_visible()

    page.get_by_role("button", name="Sign out").click()
    sign_in(page, server)
    expect(page.get_by_role("link", name="Audit")).to_be_visible()

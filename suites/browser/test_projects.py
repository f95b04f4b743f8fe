"""The views of projects, on a fleet with two months of accounts."""

import time
from unittest.mock import patch

import pytest
from playwright.sync_api import expect

import earmark
from suites.browser.chromium import sign_in
from tests.projects.small_trace import DAYS, add_fleet, jobs
from tests.support import accounts
from tests.support.accounts import DAY, play, set_clock
from tests.support.fleets import vm
from tests.support.servers import Server

MARKUP = "<img src=x onerror=alert(1)>"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    database = tmp_path_factory.mktemp("served") / "earmark.db"
    began = patch.object(accounts, "START", time.time() - DAYS * DAY)
    with began, set_clock() as clock, earmark.connect(database) as client:
        add_fleet(client)
        play(jobs(150), clock, lambda _: client, DAYS * DAY)
        client.put_project("lab", {"guarantee": {"GPU": 6}, "limit": {"VCPU": 128, "MEMORY_MB": 262144}})
        client.put_project("vision", {"parent": "lab", "limit": {"T4": 2.5}})
        client.put_project(MARKUP)
    with Server(database, auth="token") as running:
        yield running


def test_use_follows_claims_and_history_can_be_chosen(page, server):
    sign_in(page, server, address="#/projects")
    expect(page.get_by_role("link", name=MARKUP)).to_be_visible()
    expect(page.get_by_role("row").filter(has_text="limit 2.5")).to_contain_text("vision")
    expect(page.locator(".history .band")).to_have_count(4)
    page.get_by_role("link", name="vCPU").click()
    expect(page.locator("figcaption")).to_contain_text("vCPU in use")

    page.get_by_role("link", name=MARKUP).click()
    expect(page.get_by_text("Nothing was used in this time.")).to_be_visible()
    with server.client() as client:
        client.claim("new", vm(gpu="A10-8Q", project=MARKUP))
    expect(page.locator(".stat").filter(has_text="A10")).to_contain_text("0.333")


def test_a_member_sees_its_own_project_alone(page, server):
    with server.client() as client:
        token = client.create_token("member", "member", project="vision").secret
    sign_in(page, server, token, "#/projects")
    expect(page.locator(".history .band")).to_have_text(["vision"])
    expect(page.locator("main")).not_to_contain_text("other")
    page.get_by_role("link", name="vision").click()
    expect(page.locator(".stat").filter(has_text="T4")).to_contain_text("limit 2.5")

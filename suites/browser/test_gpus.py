"""GPUs by need, and fabrics, on the page."""

import pytest
from playwright.sync_api import expect

from suites.browser.chromium import sign_in
from suites.browser.test_current import ask
from tests.need.boards import H100, asking, board


@pytest.fixture
def client(server):
    with server.client() as client:
        yield client


def test_would_it_fit_takes_alternatives_memory_and_links(page, server, client):
    client.put_host("hgx", board())
    sign_in(page, server, address="#/fit")
    ask(page, gpu=f"H200 or 2x{H100}")
    expect(page.get_by_role("cell", name=H100)).to_have_count(2)
    page.locator("select[name=linked]").select_option("yes")
    ask(page, gpu="", gpuMemory="64G", series="Whole", models="H100", count="4")
    expect(page.locator(".verdict")).to_contain_text("the fabric's set")
    ask(page, count="3")
    expect(page.locator(".verdict")).to_contain_text("its sets have 1, 2, 4 or 8 cards")
    ask(page, gpu="L4")
    expect(page.locator(".trouble")).to_contain_text("and not both")


def test_a_claim_shows_what_it_asked_and_a_host_its_sets(page, server, client):
    client.put_host("hgx", board())
    claim = client.claim("job", asking(any_of=["H200", {"profile": H100, "count": 4}], linked=True))
    sign_in(page, server, address="#/claim/job")
    expect(page.locator("dl")).to_contain_text(f"H200, else 4 \u00d7 {H100}, linked")
    expect(page.locator("dl")).to_contain_text(f"Fabric set{claim.fabric_set}")
    page.goto(f"{server.url}/ui#/host/hgx")
    expect(page.locator("td[data-key='All free']", has_text="Yes")).to_have_count(7)

import time

import pytest
from playwright.sync_api import expect

from suites.browser.chromium import sign_in
from tests.support.fleets import cards, host, vm

HOUR = 3600
CARD = "A100-40C"
MARKUP = "<img src=x onerror=alert(1)> & #?"


@pytest.fixture(scope="module")
def client(server):
    with server.client() as client:
        for name in ("busy", "booked"):
            client.put_host(name, host(cards=cards(1)))
        yield client


def rows(page, heading):
    return (
        page.locator("table").filter(has=page.get_by_role("columnheader", name=heading)).locator("tbody tr")
    )


def test_the_queue_is_in_order_says_why_and_follows_an_eviction(page, server, client):
    one = vm(gpu=CARD, host="busy")
    client.claim("borrower", one | {"preemptible": True})
    client.confirm("borrower")
    client.request(MARKUP, {"claims": [one]})
    sign_in(page, server, address="#/queue")
    expect(rows(page, "Why")).to_contain_text([MARKUP])

    client.request("urgent", {"claims": [one], "priority": 5})
    expect(rows(page, "Why")).to_contain_text(["urgent", MARKUP])
    page.get_by_role("link", name="urgent").click()
    expect(page.get_by_role("heading", level=1)).to_have_text("urgent preempting")
    page.get_by_role("link", name="borrower").click()
    expect(page.get_by_role("heading", level=1)).to_contain_text("evicting")
    page.get_by_role("link", name="urgent").click()

    client.release("borrower")
    expect(page.get_by_role("heading", level=1)).to_have_text("urgent granted")


def test_bookings_lie_on_the_timeline_by_their_times(page, server, client):
    start = int(time.time()) + 6 * HOUR
    for name, begins, hours in (("morning", start, 2), ("evening", start + 2 * HOUR, 4)):
        client.request(
            name, {"claims": [vm(gpu=CARD, host="booked")], "start": begins, "duration": hours * HOUR}
        )
    sign_in(page, server, address="#/queue")
    bars = page.get_by_role("figure", name="Timeline of bookings").get_by_role("link")
    expect(bars).to_have_count(2)
    first, second = (bar.bounding_box() for bar in bars.all())
    assert second["x"] == pytest.approx(first["x"] + first["width"], abs=1)
    assert second["width"] == pytest.approx(2 * first["width"], abs=1)
    bars.last.click()
    expect(page.get_by_role("heading", level=1)).to_have_text("evening booked")

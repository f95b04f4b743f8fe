import re
from pathlib import Path

import pytest
from playwright.sync_api import expect

from earmark.files.description import Description
from suites.browser.chromium import sign_in
from tests.support.fleets import card, host, vm
from tests.support.servers import Server

EXAMPLES = Path(__file__).parents[2] / "examples"
MARKUP = "<img src=x onerror=alert(1)> &amp; \"' #?%41"


@pytest.fixture(scope="module")
def client(server):
    description = Description()
    for name in ("fleet.yaml", "vms.yaml"):
        list(description.read(EXAMPLES / name))
    with server.client() as client:
        client.apply(description.spec)
        yield client


def cell(page, name):
    return page.get_by_role("link", name=re.compile(f"^{re.escape(name)}, "))


def heading(page):
    return page.get_by_role("heading", level=1)


def test_signing_in_and_out_and_a_token_that_is_revoked(page, server, client):
    sign_in(page, server, "wrong", "#/host/desk-1")
    expect(page.get_by_role("alert")).to_contain_text("not known")
    page.get_by_label("Token").fill(client.create_token("eye", "reader").secret)
    page.keyboard.press("Enter")
    expect(heading(page)).to_contain_text("desk-1")
    page.reload()
    expect(heading(page)).to_contain_text("desk-1")
    client.revoke_token("eye")
    expect(heading(page)).to_have_text("Sign in")
    sign_in(page, server)
    page.get_by_role("button", name="Sign out").click()
    expect(heading(page)).to_have_text("Sign in")
    assert page.evaluate("sessionStorage.length + localStorage.length") == 0


def test_a_proxy_that_adds_the_token_needs_no_signing_in_under_a_prefix_too(page, server, client):
    page.set_extra_http_headers({"X-Auth-Token": server.token})
    for path in ("/ui", "/placement/ui/"):
        assert page.goto(server.url + path).status == 200
        expect(cell(page, "desk-1")).to_be_visible()


def test_the_map_is_by_rack_and_live(page, server, client):
    sign_in(page, server)
    expect(page.locator(".rack h2 > :first-child")).to_have_text(["r1", "r2", "r3"])
    expect(cell(page, "desk-2")).to_have_accessible_name("desk-2, cordoned, 0% used")
    client.put_host("new", host(8, labels={"rack": "r10"}))
    client.claim("half", vm(4, host="new"))
    expect(cell(page, "new")).to_have_accessible_name("new, up, 50% used")
    expect(page.locator(".rack h2 > :first-child")).to_have_text(["r1", "r2", "r3", "r10"])
    page.get_by_label("Filter").fill("rack=r1 a100")
    expect(page.locator(".map a")).to_have_count(2)
    page.get_by_label("Filter").fill("")
    client.release("half")
    client.delete_host("new")
    expect(cell(page, "new")).to_have_count(0)


def test_a_card_is_drawn_as_its_slots_and_leads_to_a_claims_history(page, server, client):
    sign_in(page, server, address="#/host/desk-1")
    slice_ = page.get_by_role("link", name="cad-2: L40S-12Q")
    expect(slice_).to_be_visible()
    row, box = page.locator(".slots").first.bounding_box(), slice_.bounding_box()
    start = client.get_claim("cad-2").devices[0].start
    assert (box["x"] - row["x"]) / row["width"] == pytest.approx(start / 48, abs=0.01)
    assert box["width"] / row["width"] == pytest.approx(12 / 48, abs=0.01)
    slice_.click()
    expect(page.get_by_role("cell", name="claimed")).to_be_visible()
    client.release("cad-2")
    expect(heading(page)).to_have_text("cad-2 released")
    expect(page.get_by_role("cell", name="released")).to_be_visible()


def test_the_keyboard_reaches_every_host_and_the_search(page, server, client):
    sign_in(page, server)
    page.get_by_label("Colour by").focus()
    for key, name in (("Tab", "desk-1"), ("ArrowRight", "infer-1"), ("ArrowDown", "train-1"),
                      ("ArrowRight", "infer-2"), ("PageDown", "desk-2"), ("End", "train-3")):  # fmt: skip
        page.keyboard.press(key)
        expect(cell(page, name)).to_be_focused()
    expect(page.get_by_role("tooltip")).to_contain_text("train-3")
    page.keyboard.press("Enter")
    expect(heading(page)).to_contain_text("train-3")
    page.keyboard.type("/etcd")
    expect(page.get_by_role("option").first).to_have_text("etcdgroup")
    page.keyboard.press("ArrowDown")
    page.keyboard.press("Enter")
    expect(heading(page)).to_contain_text("etcd-1")


def test_would_it_fit_explains_and_takes_nothing(page, server, client):
    token, before = client.create_token("asker", "reader").secret, client.cursor()
    sign_in(page, server, token, "#/fit")
    page.get_by_label("Memory", exact=True).fill("1.5 GiB")
    page.get_by_label("GPU profile").fill("A100-40C")
    page.keyboard.press("Enter")
    chosen = client.claim("dry", vm(0, 1536, "A100-40C"), dry_run=True).host
    expect(page.locator(".verdict > *")).to_have_text([f"Yes, on {chosen}", "1.5 GiB"])
    page.get_by_label("Groups").fill("etcd")
    page.keyboard.press("Enter")
    expect(page.locator(".hint")).to_contain_text("Override group 'etcd'")
    page.reload()
    expect(page.locator(".verdict li").first).to_contain_text("already has a member")
    page.get_by_label("vCPUs").fill("8G")
    page.keyboard.press("Enter")
    expect(page.locator(".trouble")).to_contain_text("vCPUs: Expected a whole number")
    assert client.cursor() == before


def test_markup_in_names_stays_text_in_every_view(page, server, client):
    layout = {"slots": 2, "profiles": {MARKUP: {"size": 1}}}
    spec = host(
        8, labels={"rack": MARKUP, MARKUP: MARKUP}, cards=[card(MARKUP, address=MARKUP, layout=layout)]
    )
    client.put_host(MARKUP, spec)
    client.put_group(MARKUP, {"policy": "anti-affinity"})
    override = {"groups": [MARKUP], "reason": MARKUP}
    for name in (MARKUP, "second"):
        client.claim(name, vm(gpu=MARKUP, groups=[MARKUP], override=override))
    client.confirm(MARKUP)
    page.on("dialog", lambda dialog: pytest.fail("A name ran as a script"))

    def shows_it():
        expect(page.locator("main")).to_contain_text(MARKUP)
        expect(page.locator("main img, #tip img, #matches img")).to_have_count(0)

    sign_in(page, server)
    expect(page.locator("#violation-count")).to_have_text("1")
    cell(page, MARKUP).hover()
    expect(page.get_by_role("tooltip")).to_contain_text(MARKUP)
    shows_it()
    for place, kind in enumerate(("host", "claim", "group")):
        page.get_by_role("combobox", name="Find").fill(MARKUP)
        page.get_by_role("listbox").get_by_role("option").filter(has_text=MARKUP).nth(place).click()
        expect(page).to_have_url(re.compile(f"#/{kind}/"))
        expect(heading(page)).to_contain_text(MARKUP)
        shows_it()
    for tab in ("Claims", "Groups", "Violations", "Audit"):
        page.get_by_role("navigation").get_by_role("link", name=tab).click()
        expect(heading(page)).to_have_text(tab)
        shows_it()


@pytest.mark.parametrize(("scheme", "other"), [("light", "dark"), ("dark", "light")])
def test_it_follows_the_systems_scheme_until_it_is_told(page, server, client, scheme, other):
    colours = {"light": "rgb(244, 245, 247)", "dark": "rgb(15, 19, 26)"}
    page.emulate_media(color_scheme=scheme)
    page.goto(f"{server.url}/ui")
    expect(page.locator("body")).to_have_css("background-color", colours[scheme])
    page.get_by_role("button", name="light and dark").click()
    page.reload()
    expect(page.locator("body")).to_have_css("background-color", colours[other])


def test_it_says_when_the_server_is_away_and_carries_on_when_it_is_back(page, tmp_path):
    with Server(tmp_path / "e.db") as first:
        sign_in(page, first)
        expect(page.locator("main")).to_contain_text("There are no hosts yet")
        first.kill()
        expect(page.get_by_role("status")).to_have_text("Reconnecting")
    with Server(tmp_path / "e.db", port=first.port) as second, second.client() as client:
        client.put_host("h", host())
        expect(cell(page, "h")).to_be_visible()
        expect(page.get_by_role("status")).to_have_text("Live")

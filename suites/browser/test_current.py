"""The page shows the fleet as it is now, all of it, and an update disturbs no one."""

import pytest
from playwright.sync_api import expect

from suites.browser.chromium import sign_in
from tests.support.fleets import cards, host, vm


@pytest.fixture
def client(server):
    with server.client() as client:
        yield client
        for claim in list(client.claims()):
            client.release(claim.name)
        for each in list(client.hosts()):
            client.delete_host(each.name)


def ask(page, **fields):
    for name, text in fields.items():
        page.locator(f"input[name={name}]").fill(text)
    page.keyboard.press("Enter")


def test_a_removed_host_is_no_longer_drawn(page, server, client):
    for name in ("h1", "h2"):
        client.put_host(name, host())
    sign_in(page, server)
    page.locator('[data-name="h2"]').focus()
    expect(page.get_by_role("tooltip")).to_contain_text("h2")
    client.delete_host("h2")
    expect(page.locator(".map a")).to_have_count(1)
    expect(page.get_by_role("tooltip")).to_be_hidden()
    page.locator(".map a").click()
    expect(page.locator(".stat").first).to_contain_text("vCPU")
    client.delete_host("h1")
    expect(page.get_by_role("alert")).to_contain_text("h1")
    expect(page.locator("h1, .stat")).to_have_count(0)


def test_would_it_fit_keeps_no_old_answer_and_uses_the_pages_words(page, server, client):
    client.put_host("h1", host(8, 32768))
    sign_in(page, server, address="#/fit?memory=24G")
    expect(page.locator(".verdict")).to_contain_text("Yes, on h1")
    client.claim("first", vm(1, 16384))
    expect(page.locator(".verdict")).to_contain_text("24 GiB of memory")
    expect(page.locator(".hint")).to_contain_text("16 GiB of memory")
    expect(page.locator("main")).not_to_contain_text("MEMORY_MB")
    page.get_by_label("Memory", exact=True).fill("1G")
    expect(page.locator(".verdict")).to_have_count(0)
    ask(page, memory="9999T")
    expect(page.locator(".trouble")).to_contain_text("Memory: ")
    page.goto(f"{server.url}/ui#/claim/first")
    expect(page.get_by_role("cell", name="16 GiB of memory")).to_be_visible()


def test_would_it_fit_takes_sets_counts_and_labels_as_the_command_line_does(page, server, client):
    client.put_host("h1", host(cards=cards(1, "T4"), labels={"rack": "r1"}))
    client.put_group("shards", {"policy": "partition"})
    client.claim("first", vm(groups=["shards"], partitions={"shards": "left"}))
    sign_in(page, server, address="#/fit")
    ask(page, gpu="2xT4-4Q", partitions="shards=left", labels="rack=r1, rack=r1")
    expect(page.get_by_role("cell", name="T4-4Q")).to_have_count(2)
    ask(page, partitions="shards=right")
    expect(page.locator(".verdict")).to_contain_text("No host can take it")
    ask(page, partitions="", groups="shards=left", gpu="T4-4Q x 3")
    expect(page.get_by_role("cell", name="T4-4Q")).to_have_count(3)
    ask(page, count="2")
    expect(page.locator(".trouble")).to_contain_text("and not both")
    ask(page, count="", labels="rack=r2, rack=r1")
    expect(page.locator(".trouble")).to_contain_text("“rack” is given twice")


def test_a_hosts_page_has_the_group_rules_that_are_broken_on_it(page, server, client):
    client.put_host("h1", host())
    client.put_group("apart", {"policy": "anti-affinity"})
    for name in ("a", "b"):
        client.claim(name, vm(groups=["apart"], override={"groups": ["apart"], "reason": "one night"}))
    sign_in(page, server, address="#/host/h1")
    broken = page.get_by_role("row").filter(has=page.get_by_role("cell", name="hard", exact=True))
    expect(broken.get_by_role("link")).to_have_text(["apart", "h1", "a", "b"])
    client.release("b")
    expect(broken).to_have_count(0)


@pytest.mark.parametrize(("resource", "title"), [("DISK_GB", "Disk"), ("VGPU", "vGPU")])
def test_the_fullest_resource_may_be_any(page, server, client, resource, title):
    client.put_host("h1", {"resources": {"VCPU": 100, resource: 10}})
    client.claim("a", {"resources": {"VCPU": 1, resource: 9}})
    sign_in(page, server)
    expect(page.locator(".map a")).to_have_accessible_name("h1, up, 90% used")
    page.locator(".map a").hover()
    expect(page.get_by_role("tooltip")).to_contain_text(title)
    for measure, share in (("vCPU", 1), (title, 90)):
        page.get_by_label("Colour by").select_option(label=measure)
        expect(page.locator(".map a")).to_have_accessible_name(f"h1, up, {share}% used")


def test_search_takes_any_case_says_that_there_is_more_and_finds_what_was_released(page, server, client):
    client.put_host("h1", host())
    client.claim_all([vm(name=f"Web-{n}") for n in range(20)] + [vm(name="retired")])
    client.release("retired")
    sign_in(page, server)
    search = page.get_by_role("combobox", name="Find")
    search.fill("wEB")
    expect(page.get_by_role("listbox")).to_contain_text("Web-0")
    expect(page.get_by_role("listbox")).to_contain_text("12 more")
    search.fill("zzz")
    expect(page.get_by_role("listbox")).to_have_text("Nothing matches.")
    search.fill("Retir")
    search.press("Enter")
    expect(page.get_by_role("heading", level=1)).to_have_text("retired released")
    expect(page.get_by_role("cell", name="claimed")).to_be_visible()


@pytest.mark.parametrize("value", ["row 1", 'the "old" hall \\ b'])
def test_a_labels_chip_finds_its_hosts_whatever_is_in_it(page, server, client, value):
    client.put_host("h1", host(labels={"my room": value}))
    client.put_host("h2", host(labels={"my room": f"{value}0"}))
    sign_in(page, server, address="#/host/h1")
    page.locator("a.chip").click()
    expect(page.locator(".map a")).to_have_count(1)
    expect(page.locator(".map a")).to_have_accessible_name("h1, up, 0% used")


def test_an_update_of_the_map_moves_neither_the_focus_nor_the_scroll(page, server, client):
    client.apply({"hosts": [host(name=f"h{n}", labels={"rack": f"r{n}"}) for n in range(50)]})
    page.set_viewport_size({"width": 900, "height": 500})
    sign_in(page, server)
    page.locator('[data-name="h0"]').focus()
    page.evaluate("scrollTo(0, 1500)")
    client.put_host("new", host(labels={"rack": "r99"}))
    expect(page.locator(".rack")).to_have_count(51)
    expect(page.locator('[data-name="h0"]')).to_be_focused()
    assert page.evaluate("scrollY") == 1500


def test_an_update_of_a_list_leaves_the_focused_row_where_it_is_on_the_screen(page, server, client):
    client.put_host("h1", host(200))
    client.claim_all([vm(name=f"vm-{n:02}") for n in range(80)])
    sign_in(page, server, address="#/claims")
    link = page.get_by_role("row").filter(has_text="vm-40").get_by_role("link", name="h1")
    link.focus()
    top = link.bounding_box()["y"]
    client.claim("a-first", vm())
    expect(page.get_by_role("link", name="a-first")).to_be_attached()
    expect(link).to_be_focused()
    assert link.bounding_box()["y"] == pytest.approx(top, abs=1)


def test_a_card_that_is_out_of_service_shows_on_the_map_and_on_its_host(page, server, client):
    client.put_host("h1", host(cards=cards(2)))
    client.put_host("h2", host(cards=cards(2)))
    sign_in(page, server, address="#/?filter=cordoned")
    expect(page.get_by_text("No host matches")).to_be_visible()
    client.update_card("h1", "0000:42:00.0", state="cordoned", reason="Its <b>fan</b> rattles.")
    expect(page.locator(".map a")).to_have_accessible_name("h1, up, 0% used, 1 card cordoned")
    page.locator(".map a").click()
    expect(page.locator(".card .badge")).to_have_text(["equal", "equal", "cordoned"])
    expect(page.locator(".card").last).to_contain_text("Its <b>fan</b> rattles.")
    expect(page.locator(".card").last).to_contain_text("It takes nothing new.")

"""What the page says while a call is slow, and when it fails. The page's clock is moved by the test."""

import signal

import pytest
from playwright.sync_api import expect

from suites.browser.chromium import sign_in
from tests.support.fleets import host, vm


@pytest.fixture(scope="module", autouse=True)
def client(server):
    with server.client() as client:
        client.put_host("secret-host", host(labels={"rack": "secret-rack"}))
        client.claim("secret-vm", vm())
        yield client


@pytest.fixture
def hang(server):
    yield lambda: server.process.send_signal(signal.SIGSTOP)
    server.process.send_signal(signal.SIGCONT)


def let_pass_until_shown(page, text):
    for _ in range(300):
        if page.get_by_text(text).count():
            return
        page.clock.fast_forward(2000)
    pytest.fail(f"The page never said {text!r}")


def test_it_is_not_live_while_the_server_hangs_and_every_call_gives_up(page, server, hang):
    page.clock.install()
    sign_in(page, server)
    expect(page.get_by_role("status")).to_have_text("Live")
    hang()
    let_pass_until_shown(page, "The server is not answering. This is the fleet as it was at")
    expect(page.get_by_role("status")).to_have_text("Reconnecting")
    for address, waiting in {
        "host/secret-host": "Loading…",
        "claims": "Loading…",
        "audit": "Comparing…",
        "fit?vcpu=1": "Checking…",
    }.items():
        page.goto(f"{server.url}/ui#/{address}")
        expect(page.locator("main")).to_contain_text(waiting)
        page.clock.fast_forward(120_000)
        expect(page.locator(".trouble")).to_contain_text("The server did not answer within")
        expect(page.locator("main")).not_to_contain_text(waiting)
    server.process.send_signal(signal.SIGCONT)
    expect(page.get_by_role("status")).to_have_text("Live")
    expect(page.locator("#stale")).to_be_hidden()
    expect(page.locator(".verdict")).to_contain_text("Yes, on secret-host")


@pytest.mark.parametrize(
    ("fail", "words"),
    [
        (lambda route: route.abort(), "The server cannot be reached."),
        (lambda route: route.fulfill(status=502, body="<h1>Bad"), "answered with the error 502."),
        (lambda route: route.fulfill(body="<h1>Log in"), "A proxy may want you to sign in."),
    ],
    ids=["no connection", "a proxy's error", "a proxy's page"],
)
def test_a_failed_call_is_told_in_plain_words_and_never_as_nothing_found(page, server, fail, words):
    page.route("**/ui/data/{search,host}?*", fail)
    sign_in(page, server, address="#/host/secret-host")
    expect(page.get_by_role("alert")).to_contain_text(words)
    page.get_by_role("combobox", name="Find").fill("secret-vm")
    expect(page.get_by_role("listbox")).to_contain_text(words)
    expect(page.get_by_role("listbox")).not_to_contain_text("Nothing matches")
    page.unroute_all()
    page.keyboard.press("Escape")
    page.get_by_role("button", name="Try again").click()
    expect(page.get_by_role("link", name="secret-vm")).to_be_visible()
    expect(page.locator(".trouble")).to_have_count(0)


@pytest.mark.parametrize("how", ["revoked", "button, with the server hung", "another tab"])
def test_nothing_of_the_fleet_remains_after_signing_out(page, server, client, hang, how):
    page.goto(f"{server.url}/ui")
    page.get_by_label("Token").fill(client.create_token(f"secret {how}", "reader").secret)
    page.get_by_label("Stay signed in").check()
    page.keyboard.press("Enter")
    page.get_by_role("combobox", name="Find").fill("secret")
    expect(page.get_by_role("listbox")).to_contain_text("secret-vm")
    page.locator(".map a").hover()
    expect(page.get_by_role("tooltip")).to_contain_text("secret-host")
    if how == "revoked":
        client.revoke_token(f"secret {how}")
    elif how == "another tab":
        other = page.context.new_page()
        other.goto(f"{server.url}/ui")
        other.get_by_role("button", name="Sign out").click()
    else:
        hang()
        page.get_by_role("button", name="Sign out").press("Enter")
    expect(page.get_by_role("heading", level=1)).to_have_text("Sign in")
    expect(page.get_by_role("tooltip")).to_be_hidden()
    assert "secret" not in page.content() + page.locator("#search").input_value()

import pytest
from playwright.sync_api import expect

from suites.browser.chromium import chromium
from tests.support.servers import Server

# A guard against hangs on a loaded machine, and no measure of speed.
_PATIENCE_MS = 90_000
expect.set_options(timeout=_PATIENCE_MS)


@pytest.fixture(scope="session")
def browser():
    with chromium() as running:
        yield running


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("served") / "earmark.db", auth="token") as running:
        yield running


@pytest.fixture
def page(browser):
    """A test fails if its page throws, breaks its content policy, or asks anything of another host."""
    faults = []
    # The certificates are the tests' own.
    context = browser.new_context(viewport={"width": 1360, "height": 800}, ignore_https_errors=True)
    context.set_default_timeout(_PATIENCE_MS)
    page = context.new_page()

    def heard(message):
        if message.type == "error" and not message.text.startswith("Failed to load resource"):
            faults.append(message.text)

    page.on("console", heard)
    page.on("pageerror", lambda error: faults.append(str(error)))
    page.on("request", lambda r: r.url.partition("//")[2].startswith("127.0.0.1:") or faults.append(r.url))
    yield page
    context.close()
    assert faults == []

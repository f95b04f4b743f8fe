"""The system's Chromium under Playwright, and a page that is signed in."""

import shutil
from contextlib import contextmanager

from playwright.sync_api import sync_playwright

# Left to itself, Chromium calls home.
_QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]


@contextmanager
def chromium():
    path = shutil.which("chromium")
    assert path, "Chromium is not on PATH. suites/browser/setup installs it."
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=path, args=_QUIET)
        yield browser
        browser.close()


def sign_in(page, server, token=None, address=""):
    page.goto(f"{server.url}/ui{address}")
    page.get_by_label("Token").fill(token or server.token)
    page.get_by_role("button", name="Sign in").click()

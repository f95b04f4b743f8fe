"""What watching costs: the page at 10,000 hosts, and how long metrics hold up other calls at 100,000."""

import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from bench._fleets import build
from suites.browser.chromium import chromium, sign_in
from tests.support.servers import Server

PAGE_HOSTS, HOSTS = 10_000, 100_000
TARGET_PAGE_SECONDS, TARGET_WAIT_MS = 2, 250


def seconds(work) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def page_seconds(server: Server) -> tuple[float, float]:
    """From signing in to the first painted host: on a server that has just started, and on one in use."""
    with chromium() as browser:

        def visit() -> float:
            page = browser.new_page(viewport={"width": 1920, "height": 1080})
            sign_in(page, server)
            taken = seconds(page.locator(".map a[data-heat]").first.wait_for)
            page.close()
            return taken

        return visit(), visit()


def scraping(server: Server) -> tuple[float, float, float]:
    """The first survey's time, the longest that a call waited meanwhile, and a later scrape's time."""
    with server.http() as scraper, server.http() as caller, ThreadPoolExecutor(1) as pool:

        def survey() -> None:
            while "earmark_hosts{" not in scraper.get("/metrics").text:
                pass

        first, waits = pool.submit(seconds, survey), []
        while not first.done():
            waits.append(seconds(lambda: caller.get("/healthz")))
        return first.result(), max(waits), min(seconds(survey) for _ in range(5))


def main(hosts: int = HOSTS) -> int:
    with tempfile.TemporaryDirectory(dir=".") as scratch:
        build(Path(scratch, "page.db"), PAGE_HOSTS)
        with Server(Path(scratch, "page.db")) as server:
            cold, warm = page_seconds(server)
        print(f"The page at {PAGE_HOSTS} hosts: {warm:.2f} s (target {TARGET_PAGE_SECONDS})")
        print(f"  on a server that has just started: {cold:.2f} s")
        build(Path(scratch, "metrics.db"), hosts)
        with Server(Path(scratch, "metrics.db")) as server:
            first, wait, later = scraping(server)
    print(f"Metrics at {hosts} hosts: {later * 1000:.0f} ms a scrape, after a first survey of {first:.1f} s")
    print(f"  the longest wait of another call meanwhile: {wait * 1000:.0f} ms (target {TARGET_WAIT_MS})")
    return int(warm > TARGET_PAGE_SECONDS or wait * 1000 > TARGET_WAIT_MS)


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))

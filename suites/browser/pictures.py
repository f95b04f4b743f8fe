"""Take the pictures under docs/ again: `.venv/bin/python -m suites.browser.pictures`."""

import tempfile
from pathlib import Path

from suites.browser.chromium import chromium, sign_in
from suites.browser.fleets import racks
from tests.support.fleets import vm
from tests.support.servers import Server

DOCS = Path(__file__).parents[2] / "docs"


def fill(client):
    client.apply(racks(18 * 32))
    client.put_group("db", {"policy": "anti-affinity"})
    override = {"groups": ["db"], "reason": "for one night"}
    for name in ("db-1", "db-2"):
        client.claim(name, vm(8, 32768, groups=["db"], host="cpu-08-12", override=override))
    for place in (3, 4, 5):
        client.update_host(f"a100-05-0{place}", state="cordoned")
    client.update_host("l40s-15-21", state="down")
    for claim in list(client.claims(host="mig-02-07")):
        client.release(claim.name)
    shapes = {"llm": "7g.40gb", "rerank": "3g.20gb", "embed": "2g.10gb", "speech": "4g.20gb", "ocr": "1g.5gb"}
    for name, profile in (shapes | {"vision": "3g.20gb", "notebook": "2g.10gb"}).items():
        client.claim(name, vm(8, 65536, profile, host="mig-02-07"))
        if name in shapes:
            client.confirm(name)


def main():
    with (
        tempfile.TemporaryDirectory() as scratch,
        Server(Path(scratch, "e.db")) as server,
        chromium() as browser,
    ):
        with server.client(timeout=600) as client:
            fill(client)
        page = browser.new_page(viewport={"width": 1400, "height": 770}, device_scale_factor=1.5)
        sign_in(page, server)
        page.locator('[data-name="l40s-03-29"]').hover()
        page.wait_for_timeout(1000)
        page.screenshot(path=DOCS / "fleet.png")
        page.emulate_media(color_scheme="dark")
        page.goto(f"{server.url}/ui#/host/mig-02-07")
        page.locator(".slice").first.wait_for()
        page.mouse.move(0, 0)
        page.screenshot(path=DOCS / "host.png")


if __name__ == "__main__":
    main()

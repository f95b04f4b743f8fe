"""NICs, cores and huge pages on the page."""

from playwright.sync_api import expect

from suites.browser.chromium import sign_in
from suites.browser.test_current import ask
from tests.topology.boards import GPU, board, gpu, nic, pinned


def test_a_host_shows_its_nodes_and_a_claim_its_cells_and_nics(page, server):
    with server.client() as client:
        client.put_host("hgx", board())
        client.claim("job", pinned(4, 2, gpus=1, near_nic="switch"))
    sign_in(page, server, address="#/claim/job")
    expect(page.locator("dl")).to_contain_text("4 vCPU on CPUs 2-3,52-53, 2 GiB in pages of 1 GiB, on node 0")
    expect(page.locator("dl")).to_contain_text(f"{nic(0)} and {gpu(0)} are below one PCIe switch")

    page.goto(f"{server.url}/ui#/host/hgx")
    expect(page.locator("td[data-key='Free']")).to_have_text(["4-5,54-55", "102-105,152-155"])

    page.goto(f"{server.url}/ui#/fit")
    for name, value in {"nearNic": "switch", "pinned": "yes", "hugePages": "1G"}.items():
        page.locator(f"select[name={name}]").select_option(value)
    ask(page, vcpu="2", memory="1G", gpu=GPU)
    expect(page.locator(".verdict")).to_contain_text("on CPUs 102,152")

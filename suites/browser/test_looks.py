"""Every view can be read: on a phone, with long names, and in both colour schemes."""

import pytest
from playwright.sync_api import expect

from suites.browser.chromium import sign_in
from tests.support.fleets import cards, host, vm

HOST = "gpu-compute-production-frankfurt-{:03}.datacentre-one.example.internal"
CLAIM = "customer_analytics_pipeline_production_worker_{:02}"
GROUP = "customer_analytics_pipeline_production_workers_kept_apart"
PROJECT = "customer_analytics_pipeline_production_and_all_its_staging"
# Each address, with something that shows once it is drawn.
VIEWS = {
    "": ".map a .name",
    f"host/{HOST.format(1)}": ".slice",
    "claims": "td",
    f"claim/{CLAIM.format(1)}": "dd",
    "groups": "td",
    f"group/{GROUP}": "td",
    "projects": ".history",
    f"project/{PROJECT}": ".history",
    "violations": "td",
    "audit": "td",
    "fit?vcpu=1&gpu=T4-4Q": ".verdict",
    f"fit?vcpu=99&host={HOST.format(1)}": ".verdict",
    "host/missing": ".trouble",
}
# By WCAG's formula. A canvas blends the backgrounds behind each text, whatever their notation.
LOW_CONTRAST = """() => {
  const pen = new OffscreenCanvas(1, 1).getContext("2d", { willReadFrequently: true });
  const paint = (colour, alpha = 1) => {
    Object.assign(pen, { fillStyle: colour, globalAlpha: alpha }).fillRect(0, 0, 1, 1);
    const linear = (c) => (c <= 0.04045 ? c / 12.92 : ((c + 0.055) / 1.055) ** 2.4);
    const [r, g, b] = [...pen.getImageData(0, 0, 1, 1).data].map((c) => linear(c / 255));
    return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
  };
  const hasText = (node) => [...node.childNodes].some((child) => child.nodeType === 3 && child.data.trim());
  const shown = [...document.querySelectorAll("body *")].filter((node) => node.checkVisibility());
  return shown.filter((node) => node.placeholder || hasText(node)).flatMap((node) => {
    const layers = [];
    for (let above = node; above; above = above.parentElement) layers.unshift(getComputedStyle(above));
    const behind = layers.map((layer) => paint(layer.backgroundColor)).at(-1);
    const opacity = layers.reduce((product, layer) => product * layer.opacity, 1);
    const ink = paint(getComputedStyle(node, node.placeholder ? "::placeholder" : null).color, opacity);
    const ratio = Math.max(ink / behind, behind / ink);
    return ratio < 4.5 ? [`${node.placeholder ?? node.textContent}: ${ratio.toFixed(2)}`] : [];
  });
}"""
# The characters of a name that are not cut off.
VISIBLE_TEXT = """(node) => {
  const texts = document.createTreeWalker(node, NodeFilter.SHOW_TEXT);
  let seen = "";
  for (let text; (text = texts.nextNode()); ) {
    const edge = Math.min(...[node, text.parentElement].map((box) => box.getBoundingClientRect().right));
    const range = new Range();
    range.setStart(text, 0);
    for (let at = 0; at < text.length; at++) {
      range.setEnd(text, at + 1);
      if (range.getBoundingClientRect().right <= edge + 0.5) seen += text.data[at];
    }
  }
  return seen;
}"""


def fill(client):
    """Hosts of each heat and each state, with long names, and a broken rule."""
    labels = {"rack": "frankfurt-hall-two-row-seventeen-rack-004", "a-label-" * 9: "x" * 70}
    client.put_group(GROUP, {"policy": "anti-affinity"})
    for number, vcpus in enumerate((0, 1, 5, 10, 15, 20, 1, 1)):
        name = HOST.format(number)
        client.put_host(name, host(20, cards=cards(4, "T4"), labels=labels))
        if vcpus:
            client.claim(f"vm-{number}", vm(vcpus, host=name))
    for number in (1, 2):
        override = {"groups": [GROUP], "reason": "for one night"}
        spec = vm(1, 512, "T4-4Q", groups=[GROUP], host=HOST.format(1), override=override)
        client.claim(CLAIM.format(number), spec)
    client.put_project(PROJECT, {"limit": {"VCPU": 1, "MEMORY_MB": 4096}, "guarantee": {"T4": 0.5}})
    client.put_project(f"{PROJECT}_child", {"parent": PROJECT})
    client.claim("counted", vm(project=f"{PROJECT}_child", user=PROJECT, host=HOST.format(2)))
    client.confirm(CLAIM.format(1))
    client.start(CLAIM.format(2))
    client.update_host(HOST.format(6), state="cordoned")
    client.update_host(HOST.format(7), state="down")


@pytest.fixture(scope="module", autouse=True)
def fleet(server):
    with server.client() as client:
        fill(client)


def each_view(page, server):
    sign_in(page, server)
    expect(page.get_by_role("status")).to_have_text("Live")
    for address, drawn in VIEWS.items():
        if address:
            # Or the last view could pass for this one.
            page.locator("main").evaluate("(main) => main.replaceChildren()")
            page.goto(f"{server.url}/ui#/{address}")
        expect(page.locator(drawn).first).to_be_visible()
        if not address:
            page.locator(".map a").nth(1).hover()
        yield address


@pytest.mark.parametrize("width", [320, 1024])
def test_nothing_is_wider_than_the_screen(page, server, width):
    page.set_viewport_size({"width": width, "height": 700})
    wide = "[...document.querySelectorAll('html, .scrolls')].some((n) => n.scrollWidth > n.clientWidth)"
    assert [address for address in each_view(page, server) if page.evaluate(wide)] == []


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_all_text_has_a_contrast_of_four_and_a_half(page, server, scheme):
    page.emulate_media(color_scheme=scheme)
    assert [text for _ in each_view(page, server) for text in page.evaluate(LOW_CONTRAST)] == []


@pytest.mark.parametrize("width", [360, 1360])
def test_long_names_keep_the_part_in_which_they_differ(page, server, width):
    page.set_viewport_size({"width": width, "height": 1200})
    sign_in(page, server)
    expect(page.locator(".map a strong")).to_have_count(8)
    for number, name in enumerate(page.locator(".map a strong").all()):
        assert f"{number:03}" in name.evaluate(VISIBLE_TEXT) != HOST.format(number)
    assert page.locator(".rack h2 > :first-child").evaluate(VISIBLE_TEXT).endswith("004")
    page.locator(".map a").nth(1).click()
    for number in (1, 2):
        name = page.get_by_role("link", name=f"{CLAIM.format(number)}: T4-4Q").locator("strong")
        assert name.evaluate(VISIBLE_TEXT).endswith(f"{number:02}")

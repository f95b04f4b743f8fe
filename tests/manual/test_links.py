"""Every link from one page of the manual to another, or to a file, leads somewhere."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *ROOT.glob("docs/*.md"), *ROOT.glob("integrations/*/README.md")]


def _prose(page):
    return re.sub(r"^ *```.*?^ *```", "", page.read_text(), flags=re.DOTALL | re.MULTILINE)


def _anchors(page):
    """As GitHub makes them from headings."""
    headings = re.findall(r"^#+ (.*)", _prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def _broken_links(page):
    for link in re.findall(r"\]\((?!\w+:)([^)\s]+)\)", _prose(page)):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in _anchors(target)):
            yield f"{page.name}: {link}"


def test_every_link_leads_to_a_file_and_a_heading():
    assert len(PAGES) > 20
    assert [link for page in PAGES for link in _broken_links(page)] == []


def test_a_missing_file_or_heading_is_noticed(tmp_path):
    page = tmp_path / "a.md"
    page.write_text(
        "# 5. Go `back`\n[ok](#5-go-back) [ok](a.md) [no](b.md) [no](a.md#forth) [ok](https://x/y)\n"
    )
    assert list(_broken_links(page)) == ["a.md: b.md", "a.md: a.md#forth"]

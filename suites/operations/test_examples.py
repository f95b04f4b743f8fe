"""The examples of the reference pages print what the pages show."""

import re
from pathlib import Path

import pytest

from suites.operations.following import ROOT, steps_in


def _text(page):
    return (ROOT / "docs" / page).read_text()


@pytest.mark.parametrize("page", ["cli.md", "concepts.md", "plans.md", "replay.md"])
def test_the_page_can_be_followed(reader, page):
    reader.follow(steps_in(_text(page)))


def test_the_page_on_cards_can_be_followed_with_its_own_file(reader):
    text = _text("cards.md")
    Path("gpu-1.yaml").write_text(re.findall(r"```yaml\n(.*?)```", text, re.DOTALL)[0])
    reader.follow(steps_in(text))

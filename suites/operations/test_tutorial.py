"""From its second section on. suites/install tries the installation."""

from suites.operations.following import ROOT, steps_in
from tests.support.databases import free_port


def test_the_tutorial_can_be_followed(reader):
    text = (ROOT / "docs/tutorial.md").read_text()
    reader.follow(steps_in(text.replace(":8778", f":{free_port()}")))

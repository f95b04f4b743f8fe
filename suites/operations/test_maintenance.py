from suites.operations.following import ROOT, steps_in


def test_the_page_can_be_followed(reader):
    reader.follow(steps_in((ROOT / "docs/maintenance.md").read_text()))

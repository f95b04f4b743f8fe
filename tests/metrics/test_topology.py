"""Dedicated cores and huge pages are resources in the metrics, and their violations are counted."""

from earmark.api.web import metrics
from tests.metrics.test_metrics import scrape
from tests.topology.boards import board, pinned


def test_cores_pages_and_their_violations_are_scraped(faces, monkeypatch):
    monkeypatch.setattr(metrics, "_SURVEY_SECONDS", 300)
    faces.client.put_host("h1", board())
    faces.client.claim("a", pinned(7, 8, gpus=1, near_nic="switch"))
    faces.client.put_host("h1", board(cores=3, pages=6))
    seen = scrape(faces)
    classes = ("PCPU", "HUGE_PAGES_1G")
    assert [seen["resource_capacity", name] for name in classes] == [12, 12]
    assert [seen["resource_used", name] for name in classes] == [8, 8]
    assert [seen["violations", kind, "hard"] for kind in ("cores", "huge_pages", "nic")] == [1, 1, 0]

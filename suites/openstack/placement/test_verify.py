"""`earmark verify` on a Placement that is not Earmark."""

from tests.store.helpers import command


def test_stock_placement_is_recognised_checked_and_left_clean(both, capsys, monkeypatch):
    monkeypatch.setenv("EARMARK_TOKEN", "admin")
    url = both[0].url
    code, found = command(capsys, "verify", "--url", url, "--calls", 150, "--callers", 4)
    assert (code, found.get("api"), found.get("faults")) == (0, "placement", []), found
    assert found["answers"]["ok"] and found["answers"]["no_fit"]
    assert command(capsys, "verify", "--url", url, "--clean") == (0, {"removed": 0})

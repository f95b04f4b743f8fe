import sqlite3

import pytest

from tests.store.helpers import opened

AFFECTED = [(3, 7, 0), (3, 40, 1), (3, 44, 5), (3, 45, 0), (3, 50, 6), (3, 51, 2)]
FIXED = [(3, 44, 6), (3, 50, 7), (3, 51, 3), (3, 52, 0)]


@pytest.mark.parametrize("version", AFFECTED + FIXED)
def test_a_sqlite_with_the_wal_reset_bug_draws_a_warning(tmp_path, monkeypatch, version):
    with opened(str(tmp_path / "earmark.db")) as store:
        monkeypatch.setattr(sqlite3, "sqlite_version_info", version)
        assert ["WAL-reset" in risk for risk in store.risks()] == [True] * (version in AFFECTED)

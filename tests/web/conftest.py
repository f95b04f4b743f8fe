import pytest

from tests.support.faces import Faces


@pytest.fixture
def faces(tmp_path):
    with Faces(tmp_path / "earmark.db") as running:
        yield running

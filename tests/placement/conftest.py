import pytest

from tests.placement.face import Face


@pytest.fixture
def api(memory):
    """The Placement API over the same fleet as the fixture `fleet`."""
    return Face(memory)

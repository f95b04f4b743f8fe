import pytest

from tests.heal.fake_cloud import FakeCloud
from tests.heal.running import Operator


@pytest.fixture
def cloud():
    return FakeCloud()


@pytest.fixture
def run(cloud, tmp_path):
    return Operator(cloud, tmp_path)

from collections import Counter

import pytest

from earmark.core.fit.budget import Budget
from tests.placement.face import Face


@pytest.fixture
def api(memory):
    """The Placement API over the same fleet as the fixture `fleet`."""
    return Face(memory)


@pytest.fixture
def steps(monkeypatch):
    """Counts the search's steps, which is how these tests speak of speed."""
    spent, spend = Counter(), Budget.spend

    def counting(budget, count=1):
        spent["all"] += count
        spend(budget, count)

    monkeypatch.setattr(Budget, "spend", counting)
    return spent

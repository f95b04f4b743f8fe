import pytest

from earmark import errors
from earmark.api.http import WrongMethod
from earmark.ledger.batch import KeyReused

PUBLIC = [
    kind for kind in vars(errors).values() if isinstance(kind, type) and issubclass(kind, errors.EarmarkError)
]


@pytest.mark.parametrize("kind", [*PUBLIC, KeyReused, WrongMethod])
def test_an_error_comes_back_as_its_own_class_or_as_the_base_and_never_as_another(kind):
    sent = kind("What happened.")
    received = errors.error_from(sent.problem())
    assert type(received) is (kind if kind in PUBLIC else errors.EarmarkError)
    assert received.problem() == sent.problem()

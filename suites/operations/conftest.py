from tests.conftest import embedded  # noqa: F401

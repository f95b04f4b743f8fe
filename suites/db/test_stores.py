"""The tests of tests/store, on each kind of server."""

from tests.store.test_backup import *  # noqa: F403
from tests.store.test_journal import *  # noqa: F403
from tests.store.test_replicas import *  # noqa: F403

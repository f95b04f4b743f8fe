"""The tests of tests/store, on each kind of server."""

import os

from tests.store.test_backup import *  # noqa: F403
from tests.store.test_journal import *  # noqa: F403
from tests.store.test_replicas import *  # noqa: F403

if not os.environ.get("FULL"):
    # What it judges is the same on every database.
    del test_check_names_damage  # noqa: F821

import os

import pytest

from tests.support.databases import Galera, MariaDB, MySQL, Postgres


@pytest.fixture(scope="session")
def postgres():
    with Postgres() as server:
        yield server


@pytest.fixture(scope="session")
def mariadb():
    with MySQL() if "MYSQLD" in os.environ else MariaDB() as server:
        yield server


@pytest.fixture(scope="session")
def galera():
    with Galera() as cluster:
        yield cluster


@pytest.fixture(params=["postgres", "mariadb", "galera"])
def database(request):
    return request.getfixturevalue(request.param).new_database()

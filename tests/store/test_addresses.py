"""What `--db` takes. Nothing here connects."""

import pytest

from earmark import InvalidInput
from earmark.ledger.store.backends import backend_for
from earmark.ledger.store.backends.address import address_of


@pytest.mark.parametrize(
    ("url", "kind", "hosts", "password"),
    [
        ("postgres://me:p%40ss@db/earmark", "postgresql", (("db", None),), "p@ss"),
        ("postgresql://me:p@s/s:@a:1,[::1]:2/earmark", "postgresql", (("a", 1), ("::1", 2)), "p@s/s:"),
        ("postgresql:///earmark?host=/run/postgresql", "postgresql", (), None),
        ("mysql+pymysql://me:pw@db:3306/earmark?charset=utf8", "mysql", (("db", 3306),), "pw"),
        ("mariadb://me@a,b,c/earmark\n", "mysql", (("a", None), ("b", None), ("c", None)), None),
    ],
)
def test_urls_as_people_write_them(url, kind, hosts, password):
    address = backend_for(url).address
    assert (address.kind, address.name, address.hosts, address.password) == (kind, "earmark", hosts, password)
    assert password is None or password not in f"{address}"


def test_a_sqlite_url_is_its_path():
    assert address_of("sqlite:////srv/earmark.db") == address_of("/srv/earmark.db")


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("oracle://me:secret@db/earmark", "cannot keep its data at oracle://"),
        ("postgresql://me:secret@db", "names no database"),
        ("postgresql://me:secret@db:port/earmark", "cannot be read"),
        ("postgresql://me:secret@db/earmark?sslmod=require", "sslmod"),
        ("mysql://me:secret@db/earmark?ssl_c=ca.pem", "Did you mean 'ssl_ca'"),
        ("mysql://me:secret@db/earmark?connect_timeout=soon", "bad value"),
        (":memory:", "needs a file"),
        ("sqlite://", "needs a file"),
    ],
)
def test_a_bad_url_is_explained_without_its_password(url, cause):
    with pytest.raises(InvalidInput, match=cause) as raised:
        backend_for(url)
    assert "secret" not in raised.value.detail

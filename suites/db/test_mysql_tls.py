"""What a MySQL URL's TLS options check, against a MariaDB whose certificate is for 127.0.0.1."""

from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
import trustme

from earmark import InvalidInput
from earmark.ledger.store import Store, StoreError
from tests.support.databases import MariaDB


@pytest.fixture(scope="module")
def secured():
    """A database's URL, and the folder with the certificates of the `right` CA and a `wrong` one."""
    with TemporaryDirectory() as name:
        folder = Path(name)
        folder.chmod(0o755)  # The server runs as another user.
        right = trustme.CA()
        right.cert_pem.write_to_path(folder / "right.pem")
        trustme.CA().cert_pem.write_to_path(folder / "wrong.pem")
        own = folder / "server.pem"
        right.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(own)
        with MariaDB(ssl_cert=own, ssl_key=own) as server:
            yield server.new_database(), folder


@pytest.mark.parametrize(
    ("name", "query", "connects"),
    [
        ("127.0.0.1", "ssl_ca={}/right.pem", True),
        ("127.0.0.1", "ssl_ca={}/wrong.pem", False),
        ("localhost", "ssl_ca={}/right.pem", False),
        ("localhost", "ssl_ca={}/right.pem&ssl_verify_identity=false", True),
        ("localhost", "ssl_ca={}/right.pem&ssl_check_hostname=false", True),
        ("localhost", "ssl_ca={}/wrong.pem&ssl_check_hostname=false", False),
        ("127.0.0.1", "ssl_verify_identity=true", False),
        ("127.0.0.1", "ssl_ca={}/wrong.pem&ssl_verify_cert=false", True),
    ],
)
def test_a_ca_means_that_the_server_is_verified(secured, name, query, connects):
    url, folder = secured
    url = f"{url.replace('127.0.0.1', name)}?{query.format(folder)}"
    if connects:
        Store.open(url).close()
    else:
        with pytest.raises(StoreError, match="certificate verify failed"):
            Store.open(url)


def test_a_server_without_tls_is_not_used_in_the_clear(secured, mariadb):
    with pytest.raises(StoreError, match="SSL"):
        Store.open(f"{mariadb.new_database()}?ssl_ca={secured[1]}/right.pem")


def test_a_ca_file_that_is_not_there_is_named(secured):
    with pytest.raises(InvalidInput, match=r"absent\.pem"):
        Store.open(f"{secured[0]}?ssl_ca=absent.pem")

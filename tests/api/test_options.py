"""What `earmark serve` refuses to start with."""

import pytest

from earmark import InvalidInput
from earmark.server.options import Options


@pytest.mark.parametrize("listen", ["0.0.0.0:8778", "[::]:8778", "192.0.2.1:8778", "example.org:8778"])
def test_noauth2_stays_on_loopback_unless_told_otherwise(listen):
    with pytest.raises(InvalidInput, match="--allow-remote-noauth"):
        Options("earmark.db", listen=listen, auth="noauth2").check()
    Options("earmark.db", listen=listen, auth="noauth2", allow_remote_noauth=True).check()


@pytest.mark.parametrize("listen", ["8778", "127.0.0.1:", "127.0.0.1:99999"])
def test_an_address_needs_a_host_and_a_port(listen):
    with pytest.raises(InvalidInput, match="HOST:PORT"):
        _ = Options("earmark.db", listen=listen).addresses

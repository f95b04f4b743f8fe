"""How to get into a Placement service: a token, the `openstack` client's settings, or noauth2."""

import os
from collections.abc import Callable
from typing import Any

import yaml

from earmark.errors import InvalidInput, Unavailable
from earmark.openstack.transfer.service import Credentials


def credentials_for(cloud: str | None, token: str | None, ca_file: str | None) -> Credentials:
    if token is not None and not (token.isascii() and token.isprintable()):
        raise InvalidInput("The token has characters that no token has.")
    if token or not (cloud or os.environ.get("OS_CLOUD") or os.environ.get("OS_AUTH_URL")):
        return Credentials(lambda: token or "admin", ca_file or True)
    try:
        import openstack.config
        from keystoneauth1.exceptions import ClientException
        from openstack.exceptions import SDKException
    except ImportError:
        raise InvalidInput('Keystone needs the `openstack` extra: pip install ".[openstack]"') from None
    try:
        region: Any = openstack.config.get_cloud_region(cloud=cloud, app_name="earmark")
        session = region.get_session()
    except (ClientException, SDKException, OSError, yaml.YAMLError) as error:
        raise InvalidInput(f"OpenStack is not configured: {error}") from None

    def asking(question: Callable[[], str | None]) -> Callable[[], str]:
        def ask() -> str:
            try:
                answer = question()
            except (ClientException, SDKException) as error:
                raise Unavailable(f"Keystone failed: {error}") from None
            if not answer:
                raise InvalidInput("The catalogue has no placement endpoint. Give the service's address.")
            return answer

        return ask

    endpoint = asking(lambda: region.get_session_endpoint("placement"))
    return Credentials(asking(session.get_token), ca_file or session.verify, endpoint)

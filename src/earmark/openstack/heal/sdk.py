"""The calls, through openstacksdk: it knows clouds.yaml, OS_* variables, Keystone and the catalogue."""

import threading
import time
from email.utils import parsedate_to_datetime
from typing import Any

import openstack
import yaml
from keystoneauth1 import exceptions as session_errors
from openstack import exceptions as sdk_errors

from earmark.errors import InvalidInput
from earmark.openstack.heal.api import NAMES, CloudCall, CloudError, NoEndpoint, Reply, Service, Version

_FAILURES = (session_errors.ClientException, sdk_errors.SDKException, OSError)
_NO_ENDPOINT = (session_errors.EndpointNotFound, sdk_errors.ServiceDisabledException)
_TIMEOUT_SECONDS = 300
_READ_RETRIES = 2


class SdkApi:
    def __init__(self, cloud: str | None) -> None:
        try:
            self._connection = openstack.connect(cloud=cloud, app_name="earmark")
            self._timeout = self._connection.session.timeout or _TIMEOUT_SECONDS
            self._connection.session.timeout = self._timeout
        except (*_FAILURES, yaml.YAMLError) as error:
            advice = "Give --os-cloud, or set OS_CLOUD or the other OS_* variables."
            raise InvalidInput(f"OpenStack is not configured: {str(error).rstrip('.')}. {advice}") from None
        self._discovering = threading.Lock()

    def send(self, call: CloudCall) -> Reply:
        # A write is never sent twice: the first may have landed.
        retries = _READ_RETRIES if call.method == "GET" else 0
        try:
            response = self._proxy(call.service).request(
                call.path,
                call.method,
                params=call.query,
                json=call.body,
                headers={"Accept": "application/json", **(call.headers or {})},
                microversion="{}.{}".format(*call.version) if call.version else None,
                connect_retries=retries,
                status_code_retries=retries,
                retriable_status_codes=[502, 503, 504],
                skip_cache=True,
            )
        except _FAILURES as error:
            raise _explain(call.service, error) from None
        return Reply(response.status_code, response.content, _clock(response.headers.get("Date")))

    def newest_version(self, service: Service) -> Version:
        try:
            found = self._proxy(service).get_endpoint_data()
        except _FAILURES as error:
            raise _explain(service, error) from None
        if found is None or not found.max_microversion:
            raise CloudError(service, f"{NAMES[service]} cannot be reached, or does not list its versions.")
        return int(found.max_microversion[0]), int(found.max_microversion[1])

    def roles(self) -> frozenset[str] | None:
        session: Any = self._connection.session
        if not hasattr(session.auth, "get_access"):
            return None
        try:
            return frozenset(session.auth.get_access(session).role_names)
        except _FAILURES as error:
            raise _explain("network", error) from None

    def _proxy(self, service: Service) -> Any:
        with self._discovering:
            return getattr(self._connection, service)


def _explain(service: Service, error: Exception) -> CloudError:
    kind = NoEndpoint if isinstance(error, _NO_ENDPOINT) else CloudError
    return kind(service, f"{NAMES[service]} cannot be reached: {str(error).rstrip('.')}.")


def _clock(date: str | None) -> float:
    try:
        return parsedate_to_datetime(date or "").timestamp()
    except ValueError:
        return time.time()

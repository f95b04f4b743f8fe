"""What `earmark serve` was asked for."""

import ipaddress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from earmark.errors import InvalidInput
from earmark.openstack.placement_conf import PlacementConf
from earmark.server.middleware import PREFIX

Auth = Literal["token", "keystone", "noauth2"]
_FIRST_STEPS = {
    "v1",
    "ui",
    "metrics",
    "healthz",
    "resource_providers",
    "resource_classes",
    "traits",
    "allocations",
    "allocation_candidates",
    "usages",
    "reshaper",
}
LogFormat = Literal["text", "json"]
LoggedRequests = Literal["errors", "refused", "all"]


@dataclass(frozen=True)
class Options:
    database: str
    listen: str = "127.0.0.1:8778"
    auth: Auth = "token"
    token_file: Path | None = None
    tls_cert: Path | None = None
    tls_key: Path | None = None
    allow_remote_noauth: bool = False
    expiry_grace_seconds: float = 30.0
    conf: PlacementConf = field(default_factory=PlacementConf)
    url_prefix: str = "/placement"
    proxy_headers: bool = False
    log_format: LogFormat | None = None
    log_requests: LoggedRequests = "errors"
    keep_retries_hours: float = 24.0
    keep_history_days: float = 30.0
    keep_usage_days: float = 400.0
    native_listen: str | None = None
    allow_empty: bool = False

    @property
    def addresses(self) -> list[tuple[str, int]]:
        """The public one, and then the native API's if it has its own."""
        public = _address("--listen", self.listen)
        if self.native_listen is None:
            return [public]
        return [public, _address("--native-listen", self.native_listen)]

    def check(self) -> None:
        for host, port in self.addresses:
            if self.auth == "noauth2" and not self.allow_remote_noauth and not _is_loopback(host):
                raise InvalidInput(
                    f"noauth2 makes anyone who can reach {host}:{port} an administrator. "
                    "Listen on loopback, or add --allow-remote-noauth."
                )
        ports = [port for _, port in self.addresses if port]
        if len(set(ports)) < len(ports):
            raise InvalidInput("--native-listen needs another port than --listen.")
        if self.tls_key is not None and self.tls_cert is None:
            raise InvalidInput("--tls-key needs --tls-cert.")
        if self.auth == "keystone" and self.conf.oslo is None:
            raise InvalidInput("--auth keystone needs --config-file, with a [keystone_authtoken] section.")
        if not PREFIX.fullmatch(self.url_prefix.rstrip("/")) or self.url_prefix.strip("/") in _FIRST_STEPS:
            raise InvalidInput(
                f"--url-prefix takes an unused path, such as /placement, and not {self.url_prefix!r}."
            )


def _address(flag: str, text: str) -> tuple[str, int]:
    host, _, port = text.rpartition(":")
    if not host or not (port.isascii() and port.isdigit()) or int(port) > 65535:
        raise InvalidInput(f"{flag} takes HOST:PORT, such as 127.0.0.1:8778, and not {text!r}.")
    return host.strip("[]"), int(port)


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"

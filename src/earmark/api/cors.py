"""Which other origins a browser may call from."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Cors:
    """The options of `[cors]`, with Placement's defaults and the headers of the native API."""

    allowed_origin: tuple[str, ...] = ()
    allow_credentials: bool = True
    max_age: int = 3600
    allow_methods: tuple[str, ...] = ("GET", "PUT", "POST", "DELETE", "PATCH")
    allow_headers: tuple[str, ...] = (
        "X-Auth-Token",
        "X-Openstack-Request-Id",
        "X-Identity-Status",
        "X-Roles",
        "X-Service-Catalog",
        "X-User-Id",
        "X-Tenant-Id",
        "OpenStack-API-Version",
        "Authorization",
        "Idempotency-Key",
    )
    expose_headers: tuple[str, ...] = (
        "X-Auth-Token",
        "X-Openstack-Request-Id",
        "X-Subject-Token",
        "X-Service-Token",
        "OpenStack-API-Version",
    )

"""Reading device profiles, and the requests that are bound to devices."""

from typing import Any

from msgspec import Struct

from earmark.openstack.heal.api import Api, CloudCall, read
from earmark.openstack.reconcile.cloud import Accelerator


class _Request(Struct):
    uuid: str
    state: str
    device_profile_name: str | None = None
    device_profile_group_id: int = 0
    device_rp_uuid: str | None = None
    instance_uuid: str | None = None
    attach_handle_type: str | None = None
    attach_handle_info: dict[str, Any] | None = None


class _Profile(Struct):
    name: str
    groups: list[dict[str, str | int]]


def device_profiles(api: Api) -> dict[str, list[dict[str, str]]]:
    rows = read(api, CloudCall("accelerator", "/device_profiles"), list[_Profile], "device_profiles")
    return {
        row.name: [{key: str(value) for key, value in group.items()} for group in row.groups] for row in rows
    }


def accelerators(api: Api, server: str | None = None) -> dict[str, list[Accelerator]]:
    """By server. Cyborg does not page."""
    call = CloudCall("accelerator", "/accelerator_requests", {"instance": server} if server else None)
    found: dict[str, list[Accelerator]] = {}
    for row in read(api, call, list[_Request], "arqs"):
        if row.state == "Bound" and row.instance_uuid and row.device_rp_uuid and row.device_profile_name:
            bound = Accelerator(
                row.uuid,
                row.device_profile_name,
                row.device_profile_group_id,
                row.device_rp_uuid,
                _address(row),
            )
            found.setdefault(row.instance_uuid, []).append(bound)
    return found


def _address(row: _Request) -> str | None:
    if row.attach_handle_type != "PCI":
        return None
    info = row.attach_handle_info or {}
    try:
        numbers = [int(str(info[key]), 16) for key in ("domain", "bus", "device", "function")]
    except (KeyError, ValueError):
        return None
    return "{:04x}:{:02x}:{:02x}.{:x}".format(*numbers)

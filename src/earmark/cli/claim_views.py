"""Claims as people read them."""

import shlex
from collections.abc import Mapping, Sequence

from earmark.cli.common import err, print_json
from earmark.cli.gpus import asked_fields
from earmark.cli.printing import (
    amount_text,
    amounts_text,
    counts_text,
    pairs_text,
    print_fields,
    print_table,
    say,
    time_text,
)
from earmark.cli.topology import locality_fields
from earmark.core.wire.claims import ClaimView, DeviceView

_USUAL = ("VCPU", "MEMORY_MB", "DISK_GB")


def print_claims(claims: Sequence[ClaimView], as_json: bool) -> None:
    """The result of a command: one claim in full, or several in a table. The JSON is the API's."""
    if as_json:
        print_json(claims[0] if len(claims) == 1 else {"claims": claims})
    elif len(claims) == 1:
        _print_claim(claims[0])
    else:
        print_claim_table(claims)


def print_claim_table(claims: Sequence[ClaimView], empty: str = "") -> None:
    print_table(
        ("claim", "state", "host", "vcpu", "memory", "disk", "gpu", "card", "other", "groups", "moving to"),
        (
            (
                claim.name,
                _state_text(claim),
                claim.host,
                *(amount_text(c, claim.resources[c]) if c in claim.resources else "" for c in _USUAL),
                counts_text(device.profile for device in claim.devices),
                ",".join(dict.fromkeys(device.card for device in claim.devices)),
                amounts_text({c: amount for c, amount in claim.resources.items() if c not in _USUAL}),
                _groups_text(claim),
                claim.move.host if claim.move else "",
            )
            for claim in claims
        ),
        empty=empty,
    )


def _print_claim(claim: ClaimView) -> None:
    move = claim.move
    override = claim.override
    fields = {
        "Claim": claim.name,
        "State": _state_text(claim),
        "Host": claim.host,
        "Resources": amounts_text(claim.resources),
        **_providers(claim.host, claim.allocations),
        **asked_fields(claim),
        **_devices("Device", claim.devices),
        "Fabric set": claim.fabric_set,
        **locality_fields(claim),
        "Groups": _groups_text(claim),
        "Override": override and f"{', '.join(override.groups)}: {override.reason}",
        "Project": claim.project,
        "User": claim.user,
        "Tags": pairs_text(claim.tags),
        "Owner": "the Placement API" if claim.owner == "placement" else "",
        "Request": claim.request,
        "Priority": claim.priority or None,
        "Preemptible": "yes" if claim.preemptible else "",
        "Ends": time_text(claim.ends_at),
        "Must leave": _notice_text(claim),
        "Parked": time_text(claim.parked_at),
        "Expires": time_text(claim.expires_at),
        "UUID": claim.uuid,
    }
    if move is not None:
        fields |= {
            "Moving to": move.host,
            "New resources": amounts_text(move.resources) if move.resources != claim.resources else "",
            **_devices("New device", move.devices),
            "New fabric set": move.fabric_set,
            **locality_fields(move, "New "),
            "Moves with": ", ".join(move.companions),
        }
    print_fields(fields)
    if move is not None and err.is_terminal:
        say(f"Finish with: earmark move {shlex.quote(claim.name)} --confirm (or --revert)", "dim", err)


def _state_text(claim: ClaimView) -> str:
    state = claim.state if claim.parked_at is None else "parked"
    return state if claim.eviction is None else f"{state},evicting"


def _notice_text(claim: ClaimView) -> str:
    notice = claim.eviction
    if notice is None:
        return ""
    for_whom = f", for {notice.by}" if notice.by else ""
    return f"by {time_text(notice.deadline)}{' (overdue)' if notice.overdue else ''}{for_whom}. {notice.why}"


def _groups_text(claim: ClaimView) -> str:
    sets = claim.partitions
    return ",".join(f"{group}={sets[group]}" if group in sets else group for group in claim.groups)


def _providers(host: str | None, allocations: Mapping[str, Mapping[str, int]]) -> dict[str, str]:
    if set(allocations) == {host}:
        return {}
    return {f"  from {provider}": amounts_text(amounts) for provider, amounts in allocations.items()}


def _devices(title: str, devices: Sequence[DeviceView]) -> dict[str, str]:
    return {
        f"{title} {number}" if len(devices) > 1 else title: _device_text(device)
        for number, device in enumerate(devices, 1)
    }


def _device_text(device: DeviceView) -> str:
    slot = "" if device.start is None else f", from slot {device.start}"
    function = f", VF {device.address}" if device.address not in (None, device.card) else ""
    return f"{device.profile} on card {device.card}{slot}{function}, as {device.uuid}"

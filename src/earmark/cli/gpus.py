"""GPU requests and fabrics as people read them."""

from collections.abc import Iterator, Mapping
from typing import Any

from earmark.cli.printing import amount_text, amounts_text
from earmark.core.wire.claims import ClaimView
from earmark.core.wire.hosts import FabricSpec


def fabric_fields(fabric: FabricSpec | None) -> dict[str, str]:
    if fabric is None or not fabric.sets:
        return {}
    kind = "strict: the whole cards of a VM are exactly one set" if fabric.strict else "sets are preferred"
    return {"Fabric": kind, **{f"  set {name}": " ".join(cards) for name, cards in fabric.sets.items()}}


def asked_fields(claim: ClaimView) -> dict[str, str]:
    """What a claim asked for beyond amounts and named profiles, and the provider that each part is on."""
    asked = claim.asked or {}
    devices = asked.get("devices", [])
    is_plain = all(device.keys() <= {"profile", "count"} for device in devices)
    tests = [*asked.get("traits", ()), *(f"{key}={value}" for key, value in asked.get("labels", {}).items())]
    fields = {
        "Asked for": "" if is_plain else "; ".join(map(_request_text, devices)),
        "On a host with": ", ".join(tests),
    }
    for name, part in asked.get("parts", {}).items():
        things = [amounts_text(part.get("resources", {})), *map(_request_text, part.get("devices", ()))]
        where = f" on {claim.parts[name]}" if name in claim.parts else ""
        fields[f"Part {name}"] = "; ".join(filter(None, [*things, *part.get("traits", ())])) + where
    return fields


def _request_text(device: Mapping[str, Any]) -> str:
    count = device.get("count", 1)
    if "min_memory_mb" in device:
        words = [_counted(f"{amount_text('MEMORY_MB', device['min_memory_mb'])} or more", count)]
    else:
        choices = device.get("any_of") or [device["profile"]]
        named: Iterator[dict[str, Any]] = (
            {"profile": each} if isinstance(each, str) else each for each in choices
        )
        words = [", else ".join(_counted(each["profile"], each.get("count", count)) for each in named)]
    words += [f"{key} {' or '.join(device[key])}" for key in ("series", "models") if key in device]
    return ", ".join([*words, "linked"] if device.get("linked") else words)


def _counted(what: str, count: int) -> str:
    return f"{count}x{what}" if count > 1 else what

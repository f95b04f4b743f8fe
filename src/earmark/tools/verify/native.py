"""The model's calls, in the native API."""

from contextlib import suppress
from typing import Any

from earmark.client import Client
from earmark.core.wire.claims import ClaimView, DeviceView
from earmark.errors import EarmarkError, NotFound, Unavailable
from earmark.tools.verify.model import (
    CARDS,
    FIRST_TEAMS_CARDS,
    SIZES,
    SLOTS,
    TEAMS,
    TEAMS_UNITS,
    UNITS,
    Answer,
    Code,
    Held,
    RacedCall,
    Rule,
    Seat,
    vfs_of,
)
from earmark.tools.verify.workload import CLASS, PREFIX, Cell

_LABEL = "earmark-verify"
# By its name it is no GPU, so it has no bearing on the quotas of real projects.
_MODEL = "earmark-verify-fpga"
_POLICIES: dict[Rule, str] = {"apart": "anti-affinity", "together": "affinity"}
_CODES: dict[str, Code] = {
    "no_fit": "no_fit",
    "over_quota": "over_quota",
    "not_found": "absent",
    "move_in_progress": "move_in_progress",
    "no_move": "no_move",
}
_LAYOUT = {"slots": SLOTS, "profiles": {profile: {"size": size} for profile, size in SIZES.items()}}


class NativeTarget:
    """A scratch host has only a class and profiles of its own, so no real request can land on it."""

    def __init__(self, client: Client) -> None:
        self._client = client

    def set_up(self, cell: Cell) -> None:
        cards = [{"address": c, "model": _MODEL, "vfs": vfs_of(c), "layout": _LAYOUT} for c in CARDS]
        host = {"resources": {CLASS: UNITS}, "labels": {_LABEL: cell.name}, "cards": cards}
        self._client.apply(
            {
                "hosts": [{"name": name, **host} for name in cell.hosts],
                "groups": [{"name": f"{cell.name}-{rule}", "policy": p} for rule, p in _POLICIES.items()],
                "projects": _projects(cell),
            }
        )

    def perform(self, cell: Cell, call: RacedCall) -> Answer:
        try:
            return Answer("ok", frozenset(map(_held, self._send(cell, call))))
        except Unavailable:
            return Answer("unknown")
        except EarmarkError as error:
            # With a field, what is missing is a host or a group, and not the claim.
            if error.code not in _CODES or error.field:
                raise
            return Answer(_CODES[error.code])

    def clean_up(self, prefix: str = PREFIX) -> int:
        client = self._client
        hosts = [host.name for host in client.hosts(label=_LABEL) if host.name.startswith(prefix)]
        for claim in {claim.uuid for host in hosts for claim in client.claims(host=host)}:
            with suppress(NotFound):
                client.release(claim)
        for host in hosts:
            with suppress(NotFound):
                client.delete_host(host)
        for group in [group.name for group in client.groups() if group.name.startswith(prefix)]:
            with suppress(NotFound):
                client.delete_group(group)
        # Children first, as each has its parent's name and more.
        for project in reversed([each.name for each in client.projects() if each.name.startswith(prefix)]):
            with suppress(NotFound):
                client.delete_project(project)
        return len(hosts)

    def close(self) -> None:
        self._client.close()

    def _send(self, cell: Cell, call: RacedCall) -> list[ClaimView]:
        client = self._client
        if call.kind == "list":
            return list(client.claims(host=call.host))
        if call.kind == "release":
            client.release(call.name)
            return []
        if call.kind == "claim":
            return [client.claim(call.name, _spec(cell, call))]
        if call.kind == "move":
            return [client.move(call.name, {"policy": "best-fit"})]
        sends = {"read": client.get_claim, "confirm": client.confirm_move, "revert": client.revert_move}
        return [sends[call.kind](call.name)]


def _projects(cell: Cell) -> list[dict[str, Any]]:
    parent = f"{cell.name}-teams"
    first, second = (f"{parent}-{team}" for team in TEAMS)
    return [
        {"name": parent, "limit": {CLASS: TEAMS_UNITS}},
        {"name": first, "parent": parent, "limit": {_MODEL: float(FIRST_TEAMS_CARDS)}},
        {"name": second, "parent": parent},
    ]


def _spec(cell: Cell, call: RacedCall) -> dict[str, Any]:
    return {
        "resources": {CLASS: call.units},
        "devices": [{"profile": call.profile}] if call.profile else [],
        "groups": [f"{cell.name}-{call.rule}"] if call.rule else [],
        "labels": {_LABEL: cell.name},
        "host": call.host,
        "project": call.team and f"{cell.name}-teams-{call.team}",
        # The default policy learns from the requests that it sees, and these would mislead it.
        "policy": "best-fit",
    }


def _held(view: ClaimView) -> Held:
    rule = next((rule for rule in _POLICIES for group in view.groups if group.endswith(rule)), None)
    profile = view.devices[0].profile if view.devices else None
    target = _seat(view.move.host, view.move.devices) if view.move else None
    seat = _seat(view.host or "", view.devices)
    team = view.project and view.project.rpartition("-")[2]
    return Held(view.name, view.resources[CLASS], profile, rule, seat, target, team)


def _seat(host: str, devices: list[DeviceView]) -> Seat:
    return next((Seat(host, d.card, d.start, d.address, d.uuid) for d in devices), Seat(host))

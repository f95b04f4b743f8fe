"""`earmark host`."""

from typing import Annotated, Any, Literal

import typer

from earmark import limits
from earmark.cli import completing, flags
from earmark.cli.claim_views import print_claim_table
from earmark.cli.common import AsJson, DryRun, Where, connected, print_json, with_client
from earmark.cli.flags import HostName, HostNames, Texts, argument, option
from earmark.cli.printing import (
    amount_text,
    counts_text,
    fetched,
    note_dry_run,
    pairs_text,
    print_fields,
    print_table,
    say,
)
from earmark.client import Client
from earmark.core.model import HostState
from earmark.core.wire.claims import ClaimView
from earmark.core.wire.hosts import HostSpec, HostView
from earmark.errors import InvalidInput

app = typer.Typer(name="host", help="List, add, label, cordon and remove hosts.", no_args_is_help=True)

Mode = Literal["equal", "mixed", "mig", "passthrough"]


@app.command("list")
@with_client
def list_hosts(
    client: Client,
    state: Annotated[HostState | None, typer.Option(help="Only those in this state.")] = None,
    label: Annotated[str | None, option("--label", "KEY[=VALUE]", "Only those with this label.")] = None,
    as_json: AsJson = False,
) -> None:
    """List hosts, with what is used of each."""
    hosts = fetched(client.hosts(state=state, label=label), "host")
    if as_json:
        print_json({"hosts": hosts})
    else:
        _print_hosts(hosts, "There are no such hosts." if state or label else "No hosts yet.")


@app.command()
@with_client
def show(client: Client, name: HostName, as_json: AsJson = False) -> None:
    """Show a host, its cards and its claims."""
    host = client.get_host(name)
    if as_json:
        print_json(host)
    else:
        _print_host(host, list(client.claims(host=name)))


@app.command(
    epilog="Example: earmark host add gpu-1 --vcpu 64 --memory 512G --gpu 2xA100-40GB --label rack=r1"
)
@connected
def add(
    where: Where,
    name: HostName,
    vcpu: Annotated[str | None, option("--vcpu", "N", "Virtual CPUs.")] = None,
    memory: Annotated[str | None, option("--memory", "SIZE", "Such as 512G. A plain number is MiB.")] = None,
    disk: Annotated[str | None, option("--disk", "SIZE", "Such as 2T. A plain number is GiB.")] = None,
    resource: Annotated[Texts, option("--resource", "CLASS=N", "Any other resource. Repeatable.")] = None,
    gpu: Annotated[
        Texts,
        option("--gpu", "MODEL", "T4, 2xT4 or T4@0000:41:00.0. Repeatable.", None, completing.models),
    ] = None,
    mode: Annotated[Mode, typer.Option(help="How those cards are divided.")] = "equal",
    label: Annotated[Texts, option("--label", "KEY=VALUE", "Such as rack=r1. Repeatable.")] = None,
    trait: Annotated[Texts, option("--trait", "TRAIT", "Repeatable.")] = None,
    spec: flags.BodyFile = None,
    replace: Annotated[bool, typer.Option("--replace", help="Replace the hardware of a known host.")] = False,
    dry_run: DryRun = False,
    as_json: AsJson = False,
) -> None:
    """Add a host."""
    body = flags.body_from(
        spec,
        HostSpec,
        resources=flags.resources_from(vcpu, memory, disk, resource),
        cards=_cards(gpu, mode),
        labels=flags.pairs_from("--label", label),
        traits=trait,
    )
    if "resources" not in body:
        raise InvalidInput("Say what the host has: --vcpu, --memory, --resource or --spec.")
    with where.open_or_make(dry_run=dry_run) as client:
        if not replace:
            flags.refuse_known(client.get_host, "host", name)
        _print_changed([client.put_host(name, body, dry_run=dry_run)], as_json, dry_run)


@app.command()
@connected
def label(
    where: Where,
    name: HostName,
    labels: Annotated[Texts, argument("KEY=VALUE", "Labels to set. Others stay.")] = None,
    remove: Annotated[Texts, option("--remove", "KEY", "A label to remove. Repeatable.")] = None,
    dry_run: DryRun = False,
    as_json: AsJson = False,
) -> None:
    """Set or remove labels, such as rack=r1."""
    changes = dict.fromkeys(remove or ()) | flags.pairs_from("label", labels)
    with where.open() as client:
        _print_changed([client.update_host(name, labels=changes, dry_run=dry_run)], as_json, dry_run)


def _state_command(name: str, state: HostState, about: str) -> None:
    @app.command(name, help=about)
    @with_client
    def set_state(client: Client, names: HostNames, dry_run: DryRun = False, as_json: AsJson = False) -> None:
        known = [client.get_host(name).name for name in names]
        _print_changed([client.update_host(n, state=state, dry_run=dry_run) for n in known], as_json, dry_run)


_state_command("cordon", "cordoned", "Place nothing new on hosts. Their claims stay.")
_state_command("down", "down", "Assert that hosts are fenced, so that their claims may be evacuated.")
_state_command("up", "up", "Put hosts back into service.")


@app.command()
@with_client
def remove(client: Client, name: HostName) -> None:
    """Remove a host that no claim needs."""
    client.delete_host(name)
    say(f"Removed the host {name}.")


def _cards(gpus: Texts, mode: Mode) -> list[dict[str, Any]]:
    cards: list[dict[str, Any]] = []
    for given in flags.devices_from(gpus):
        model, _, address = given["profile"].partition("@")
        if not 0 < given["count"] <= (1 if address else limits.CARDS_IN_HOST):
            raise InvalidInput(f"--gpu: Give 1 to {limits.CARDS_IN_HOST} cards, or one with its address.")
        for _ in range(given["count"]):
            cards.append({"address": address or f"gpu{len(cards)}", "model": model, "mode": mode})
    return cards


def _print_changed(hosts: list[HostView], as_json: bool, dry_run: bool) -> None:
    if as_json:
        print_json(hosts[0] if len(hosts) == 1 else {"hosts": hosts})
    else:
        _print_hosts(hosts)
    note_dry_run(dry_run)


def _state(host: HostView) -> str:
    if host.state == "up" and host.agent is not None:
        return "silent" if host.agent.silent else "reconciling" if host.agent.reconciling else "up"
    return host.state


def _use(host: HostView, resource: str) -> str:
    if resource not in host.used:
        return ""
    return "/".join(amount_text(resource, side.get(resource, 0)) for side in (host.used, host.capacity))


def _print_hosts(hosts: list[HostView], empty: str = "") -> None:
    rows = (
        (
            host.name,
            _state(host),
            *(_use(host, resource) for resource in ("VCPU", "MEMORY_MB", "DISK_GB")),
            counts_text(card.model for card in host.cards),
            pairs_text(host.labels),
        )
        for host in hosts
    )
    print_table(("host", "state", "vcpu", "memory", "disk", "cards", "labels"), rows, empty=empty)


def _print_host(host: HostView, claims: list[ClaimView]) -> None:
    print_fields(
        {
            "Host": host.name,
            "State": _state(host),
            "Waiting": host.agent.waiting if host.agent else "",
            "Owner": "the Placement API" if host.owner == "placement" else "",
            "Labels": pairs_text(host.labels),
            "Traits": ", ".join(host.traits),
            "Used": ", ".join(f"{resource} {_use(host, resource)}" for resource in host.used),
            "Room for": ", ".join(f"{count}x{profile}" for profile, count in host.available.items() if count),
            "IOMMU groups": "; ".join(" + ".join(group) for group in host.iommu_groups),
            "UUID": host.uuid,
        }
    )
    if host.cards:
        say("")
        holders = _holders(host, claims)
        rows = ((c.address, c.model, c.mode, ", ".join(holders.get(c.address, ()))) for c in host.cards)
        print_table(("card", "model", "mode", "devices"), rows)
        for card in host.out_of_service:
            say(f"Card {card.address} is {card.state}. {card.reason}".rstrip())
    if claims:
        say("")
        print_claim_table(claims)


def _holders(host: HostView, claims: list[ClaimView]) -> dict[str, list[str]]:
    holders: dict[str, list[str]] = {}
    for claim in claims:
        ends = [end for end in (claim, claim.move) if end is not None and end.host == host.name]
        for device in {device.uuid: device for end in ends for device in end.devices}.values():
            holders.setdefault(device.card, []).append(f"{device.profile} ({claim.name})")
    for remnant in host.agent.remnants if host.agent else ():
        why = ": ".join(filter(None, (remnant.state, remnant.reason)))
        holders.setdefault(remnant.card, []).append(f"{remnant.profile} ({why})")
    return holders

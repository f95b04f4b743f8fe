"""`earmark host`."""

from collections import Counter
from typing import Annotated, Any, Literal

import typer

from earmark import limits
from earmark.cli import completing, flags
from earmark.cli.claim_views import print_claim_table
from earmark.cli.common import AsJson, DryRun, Where, connected, print_json, with_client
from earmark.cli.flags import HostName, Texts, argument, option, switch
from earmark.cli.gpus import fabric_fields
from earmark.cli.printing import (
    amount_text,
    counts_text,
    fetched,
    note_dry_run,
    pairs_text,
    print_fields,
    print_table,
    say,
    time_text,
)
from earmark.cli.selecting import Hosts, Selector, chosen_hosts
from earmark.cli.topology import print_nodes
from earmark.client import Client
from earmark.core.model import HostState
from earmark.core.wire.claims import ClaimView
from earmark.core.wire.hosts import HostSpec, HostView
from earmark.errors import InvalidInput
from earmark.files import amounts

app = typer.Typer(name="host", help="List, add, label, cordon and remove hosts.", no_args_is_help=True)

Mode = Literal["equal", "mixed", "mig", "passthrough"]


@app.command("list")
@with_client
def list_hosts(
    client: Client,
    state: Annotated[HostState | None, typer.Option(help="Only those in this state.")] = None,
    label: Annotated[str | None, option("--label", "KEY[=VALUE]", "Only those with this label.")] = None,
    selector: Selector = None,
    as_json: AsJson = False,
) -> None:
    """List hosts, with what is used of each."""
    hosts = fetched(client.hosts(state=state, label=label, selector=selector), "host")
    if as_json:
        print_json({"hosts": hosts})
    else:
        _print_hosts(hosts, "There are no such hosts." if state or label or selector else "No hosts yet.")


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
    replace: Annotated[bool, switch("--replace", "Replace the hardware of a known host.")] = False,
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
    name: Annotated[str | None, argument("HOST", "Leave it out with --selector.", completing.hosts)] = None,
    labels: Annotated[Texts, argument("KEY=VALUE", "Labels to set. Others stay.")] = None,
    selector: Selector = None,
    remove: Annotated[Texts, option("--remove", "KEY", "A label to remove. Repeatable.")] = None,
    dry_run: DryRun = False,
    as_json: AsJson = False,
) -> None:
    """Set or remove labels, such as rack=r1."""
    names = [] if name is None else [name]
    if selector is not None:
        labels = [*names, *(labels or ())]
        names = []
    changes = dict.fromkeys(remove or ()) | flags.pairs_from("label", labels)
    with where.open() as client:
        hosts = chosen_hosts(client, names, selector)
        changed = [client.update_host(host.name, labels=changes, dry_run=dry_run) for host in hosts]
    _print_changed(changed, as_json, dry_run, listed=selector is not None)


def _closing_command(name: str, state: HostState, about: str) -> None:
    @app.command(name, help=about)
    @with_client
    def close(
        client: Client,
        names: Hosts = None,
        selector: Selector = None,
        reason: flags.Reason = None,
        dry_run: DryRun = False,
        as_json: AsJson = False,
    ) -> None:
        hosts = chosen_hosts(client, names, selector)
        changed = [client.update_host(h.name, state=state, reason=reason, dry_run=dry_run) for h in hosts]
        _print_changed(changed, as_json, dry_run, listed=selector is not None)


_closing_command("cordon", "cordoned", "Place nothing new on hosts. Their claims stay.")
_closing_command("down", "down", "Assert that hosts are fenced, so that their claims may be evacuated.")


@app.command()
@with_client
def up(
    client: Client,
    names: Hosts = None,
    selector: Selector = None,
    dry_run: DryRun = False,
    as_json: AsJson = False,
) -> None:
    """Put hosts back into service."""
    hosts = chosen_hosts(client, names, selector)
    changed = [client.update_host(host.name, state="up", dry_run=dry_run) for host in hosts]
    _print_changed(changed, as_json, dry_run, listed=selector is not None)


@app.command()
@with_client
def remove(
    client: Client,
    name: Annotated[str | None, argument("HOST", "Leave it out with --selector.", completing.hosts)] = None,
    selector: Selector = None,
    dry_run: DryRun = False,
) -> None:
    """Remove hosts that no claim needs."""
    for host in chosen_hosts(client, None if name is None else [name], selector):
        if not dry_run:
            client.delete_host(host.name)
        say(f"{'Would remove' if dry_run else 'Removed'} the host {host.name}.")
    note_dry_run(dry_run)


def _cards(gpus: Texts, mode: Mode) -> list[dict[str, Any]]:
    cards: list[dict[str, Any]] = []
    for name, given in map(amounts.counted, gpus or ()):
        model, _, address = name.partition("@")
        count = 1 if given is None else given
        if not 0 < count <= (1 if address else limits.CARDS_IN_HOST):
            raise InvalidInput(f"--gpu: Give 1 to {limits.CARDS_IN_HOST} cards, or one with its address.")
        for _ in range(count):
            cards.append({"address": address or f"gpu{len(cards)}", "model": model, "mode": mode})
    return cards


def _print_changed(hosts: list[HostView], as_json: bool, dry_run: bool, *, listed: bool = False) -> None:
    """What a selector chose is `listed` even if it is one host, so that a script can rely on the shape."""
    if as_json:
        print_json(hosts[0] if len(hosts) == 1 and not listed else {"hosts": hosts})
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
            _unclaimed(host),
            host.cordon and host.cordon.reason,
        )
        for host in hosts
    )
    headings = ("host", "state", "vcpu", "memory", "disk", "cards", "labels", "unclaimed", "reason")
    print_table(headings, rows, empty=empty)


def _unclaimed(host: HostView) -> str:
    """The devices that take room though no claim holds them."""
    counts = Counter(remnant.state for remnant in host.agent.remnants) if host.agent else {}
    return ", ".join(f"{count} {state}" for state, count in counts.items())


def _print_host(host: HostView, claims: list[ClaimView]) -> None:
    print_fields(
        {
            "Host": host.name,
            "State": _state(host),
            "Reason": host.cordon and host.cordon.reason,
            "Since": host.cordon and f"{time_text(host.cordon.at)}, by {host.cordon.author}",
            "Rollouts": ", ".join(f"{name} ({entry.step})" for name, entry in host.rollouts.items()),
            "Waiting": host.agent.waiting if host.agent else "",
            "Owner": "the Placement API" if host.owner == "placement" else "",
            "Labels": pairs_text(host.labels),
            "Kept for": ", ".join(host.projects),
            "Traits": ", ".join(host.traits),
            "Used": ", ".join(f"{resource} {_use(host, resource)}" for resource in host.used),
            "Room for": ", ".join(f"{count}x{profile}" for profile, count in host.available.items() if count),
            "IOMMU groups": "; ".join(" + ".join(group) for group in host.iommu_groups),
            **fabric_fields(host.fabric),
            "UUID": host.uuid,
        }
    )
    print_nodes(host)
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

"""Commands that place and move claims."""

from typing import Annotated, Any

import typer

from earmark.cli import completing, flags, queue_flags, waiting
from earmark.cli.claim_views import print_claims
from earmark.cli.common import AsJson, DryRun, Where, connected
from earmark.cli.domains import AsXml, Into, print_xml, read_definition, wants_xml
from earmark.cli.flags import RULES, SHAPE, Texts, argument, option, switch
from earmark.cli.gpu_flags import Devices, with_gpu_flags
from earmark.cli.printing import note_dry_run
from earmark.cli.shape_flags import ShapeFlags, with_shape_flags
from earmark.cli.topology import Locality, with_locality_flags
from earmark.core.wire.claims import ClaimSpec, ClaimView, MoveSpec, Ranking
from earmark.errors import InvalidInput

app = typer.Typer()


Policy = Annotated[
    Ranking | None, typer.Option(help="How to choose among the hosts that fit.", rich_help_panel=RULES)
]
Override = Annotated[
    Texts,
    option("--override", "GROUP", "Treat a hard group as soft, this once.", RULES, completing.groups),
]
OverrideReason = Annotated[
    str | None, option("--reason", "TEXT", "Why, for the claim's history. Goes with --override.", RULES)
]


@app.command(epilog="Example: earmark claim db-1 --vcpu 8 --memory 32G --gpu A100-20C --group db")
@connected
@with_shape_flags
def claim(
    where: Where,
    names: Annotated[list[str], argument("NAME", "Several are placed together, all or none.")],
    shape: ShapeFlags,
    host: Annotated[str | None, option("--host", "HOST", "Only this host.", RULES, completing.hosts)] = None,
    policy: Policy = None,
    override: Override = None,
    reason: OverrideReason = None,
    ttl: Annotated[str | None, option("--ttl", "TIME", "Expire unless started by then: 90, 10m.")] = None,
    project: Annotated[str | None, option("--project", "NAME", "The project that it counts for.")] = None,
    user: Annotated[str | None, option("--user", "NAME", "The user that it counts for.")] = None,
    tag: Annotated[Texts, option("--tag", "KEY=VALUE", "A label of your own, to find it by.")] = None,
    wait: queue_flags.Wait = False,
    queue: queue_flags.Queue = False,
    deadline: queue_flags.Deadline = None,
    priority: queue_flags.Priority = None,
    preemptible: queue_flags.Preemptible = False,
    requeue: queue_flags.Requeue = False,
    duration: queue_flags.Duration = None,
    grace: queue_flags.Grace = None,
    as_xml: AsXml = False,
    into: Into = None,
    dry_run: DryRun = False,
    as_json: AsJson = False,
) -> None:
    """Choose a host and exact devices for a VM, and hold them."""
    body = shape.body(
        ClaimSpec,
        host=host,
        policy=policy,
        override=_override(override, reason),
        ttl=queue_flags.seconds_from("--ttl", ttl),
        project=project,
        user=user,
        priority=priority,
        preemptible=preemptible or None,
        duration=queue_flags.seconds_from("--duration", duration),
        grace=queue_flags.seconds_from("--grace", grace),
        tags=flags.pairs_from("--tag", tag),
    )
    as_xml = wants_xml(as_xml, into, as_json)
    definition = read_definition(into)
    if as_xml and len(names) > 1:
        raise InvalidInput("--xml takes one claim. Place these together, then run `earmark xml` for each.")
    request = queue_flags.request_if_asked(names, body, wait or queue, deadline, requeue)
    if queue and (wait or as_xml):
        raise InvalidInput("--queue returns at once, so it goes with neither --wait nor --xml.")
    with where.open() as client:
        if request is not None:
            claims = waiting.ask(client, names[0], request, wait=wait, dry_run=dry_run, as_json=as_json)
        elif len(names) == 1:
            claims = [client.claim(names[0], body, dry_run=dry_run)]
        else:
            claims = client.claim_all([body | {"name": name} for name in names], dry_run=dry_run)
        if as_xml:
            print_xml(client, claims[0], definition)
        else:
            print_claims(claims, as_json)
    note_dry_run(dry_run)


@app.command(
    epilog="Example: earmark move db-1 --to gpu-2, and after the migration: earmark move db-1 --confirm"
)
@connected
@with_gpu_flags
@with_locality_flags
def move(
    where: Where,
    name: flags.ClaimName,
    confirm: Annotated[bool, switch("--confirm", "The VM has moved: free the source.")] = False,
    revert: Annotated[bool, switch("--revert", "It has not: free the destination.")] = False,
    vcpu: flags.Vcpu = None,
    memory: flags.Memory = None,
    disk: flags.Disk = None,
    gpu: Devices = None,
    locality: Locality = None,
    no_gpu: Annotated[bool, switch("--no-gpu", "Give up its devices.", SHAPE)] = False,
    resource: flags.Resources = None,
    spec: flags.SpecFile = None,
    to: Annotated[str | None, option("--to", "HOST", "Only this host.", RULES, completing.hosts)] = None,
    trait: flags.Traits = None,
    label: flags.Labels = None,
    relax_label: Annotated[
        Texts, option("--relax-label", "KEY", "For this move, the host need not have this label.", RULES)
    ] = None,
    policy: Policy = None,
    override: Override = None,
    reason: OverrideReason = None,
    as_xml: AsXml = False,
    into: Into = None,
    dry_run: DryRun = False,
    as_json: AsJson = False,
) -> None:
    """Move or resize a claim. Both ends are held until you confirm or revert."""
    if gpu and no_gpu:
        raise InvalidInput("Give --gpu or --no-gpu, and not both.")
    resources = flags.resources_from(vcpu, memory, disk, resource)
    body = flags.body_from(
        spec,
        MoveSpec,
        resources=resources,
        devices=gpu,
        host=to,
        relax_labels=relax_label,
        traits=trait,
        labels=flags.pairs_from("--label", label),
        policy=policy,
        override=_override(override, reason),
    )
    body |= locality or {}
    if no_gpu:
        body["devices"] = []
    if (confirm or revert) and (body or dry_run or confirm == revert):
        raise InvalidInput("--confirm and --revert each end a move that has begun, and take no other flag.")
    as_xml = wants_xml(as_xml, into, as_json)
    definition = read_definition(into)
    with where.open() as client:
        if confirm or revert:
            moved = client.confirm_move(name) if confirm else client.revert_move(name)
        else:
            if resources and spec is None:
                body["resources"] = _resized(client.get_claim(name), resources)
            moved = client.move(name, body, dry_run=dry_run)
        if as_xml:
            print_xml(client, moved, definition, moved=moved.move is not None)
        else:
            print_claims([moved], as_json)
    note_dry_run(dry_run)


def _override(groups: Texts, reason: str | None) -> dict[str, Any] | None:
    if bool(groups) != bool(reason):
        raise InvalidInput("--override and --reason go together.")
    return {"groups": groups, "reason": reason} if groups else None


def _resized(claim: ClaimView, changes: dict[str, int]) -> dict[str, int]:
    """The API replaces all of a claim's resources. Here, those that no flag names keep their amounts."""
    if claim.asked and claim.guest and claim.guest.cells:
        return dict(claim.asked["resources"]) | changes
    kept = {resource: amount for resource, amount in claim.resources.items() if resource not in changes}
    # A claim's view sums its parts, which a resize keeps, so these totals might count them twice.
    if kept and set(claim.allocations) != {claim.host}:
        raise InvalidInput(
            f"{claim.name} draws on providers inside its host, so name every amount "
            f"({', '.join(kept)} too), or give the whole change with --spec."
        )
    return kept | changes

"""`earmark group` and `earmark violations`."""

from typing import Annotated, get_args

import typer

from earmark.cli import flags
from earmark.cli.claim_views import print_claim_table, print_claims
from earmark.cli.common import AsJson, DryRun, Exit, Where, connected, print_json, with_client
from earmark.cli.flags import ClaimName, GroupName, Texts, argument, option, switch
from earmark.cli.printing import fetched, note_dry_run, pairs_text, print_table, say
from earmark.client import Client
from earmark.core.model import Policy
from earmark.core.wire.groups import GroupSpec, GroupView
from earmark.errors import InvalidInput

app = typer.Typer()
group = typer.Typer(name="group", help="Keep claims together or apart.", no_args_is_help=True)
app.add_typer(group)


@group.command("list")
@with_client
def list_groups(client: Client, as_json: AsJson = False) -> None:
    """List groups."""
    groups = fetched(client.groups(), "group")
    if as_json:
        print_json({"groups": groups})
    else:
        _print_groups(groups)


@group.command()
@with_client
def show(client: Client, name: GroupName, as_json: AsJson = False) -> None:
    """Show a group and its members."""
    found = client.get_group(name)
    if as_json:
        print_json(found)
        return
    _print_groups([found])
    say("")
    print_claim_table(list(client.claims(group=name)), "It has no members.")


@group.command(epilog="Example: earmark group add db anti-affinity --scope rack")
@connected
def add(
    where: Where,
    name: GroupName,
    policy: Annotated[Policy | None, argument("POLICY", ", ".join(get_args(Policy)) + ".")] = None,
    soft: Annotated[bool, switch("--soft", "Prefer the rule, and never refuse for it.")] = False,
    scope: Annotated[
        str | None, option("--scope", "LABEL", "Apply it by this label, and not by host.")
    ] = None,
    most: Annotated[
        int | None, option("--max-per-domain", "N", "For anti-affinity. The default is 1.")
    ] = None,
    expect: Annotated[int | None, option("--expect", "N", "For affinity: how many members to come.")] = None,
    tightest: Annotated[
        str | None,
        option("--tightest", "SCOPES", "For affinity: narrower scopes to try first, such as host,rack."),
    ] = None,
    label: Annotated[Texts, option("--label", "KEY=VALUE", "The hosts of a host- policy.")] = None,
    trait: Annotated[Texts, option("--trait", "TRAIT", "The hosts of a host- policy.")] = None,
    project: Annotated[
        str | None, option("--project", "NAME", "The project whose members may use it.")
    ] = None,
    spec: flags.BodyFile = None,
    replace: Annotated[bool, switch("--replace", "Change the rule of a known group.")] = False,
    dry_run: DryRun = False,
    as_json: AsJson = False,
) -> None:
    """Add a group."""
    body = flags.body_from(
        spec,
        GroupSpec,
        policy=policy,
        hard=False if soft else None,
        scope=scope,
        max_per_domain=most,
        expect=None if expect is None else {"members": expect},
        tightest=tightest and [name.strip() for name in tightest.split(",")],
        labels=flags.pairs_from("--label", label),
        traits=trait,
        project=project,
    )
    if "policy" not in body:
        raise InvalidInput(f"Give the group's policy: {', '.join(get_args(Policy))}.")
    with where.open_or_make(dry_run=dry_run) as client:
        if not replace:
            flags.refuse_known(client.get_group, "group", name)
        added = client.put_group(name, body, dry_run=dry_run)
    if as_json:
        print_json(added)
    else:
        _print_groups([added])
    note_dry_run(dry_run)


@group.command()
@with_client
def join(
    client: Client,
    name: GroupName,
    claim: ClaimName,
    partition: Annotated[str | None, option("--set", "SET", "Its set, in a partition group.")] = None,
    force: Annotated[bool, switch("--force", "Join even where that breaks the rule.")] = False,
    dry_run: DryRun = False,
    as_json: AsJson = False,
) -> None:
    """Add a claim to a group, where it stands."""
    print_claims([client.join(claim, name, partition=partition, force=force, dry_run=dry_run)], as_json)
    note_dry_run(dry_run)


@group.command()
@with_client
def leave(client: Client, name: GroupName, claim: ClaimName, as_json: AsJson = False) -> None:
    """Take a claim out of a group."""
    print_claims([client.leave(claim, name)], as_json)


@group.command()
@with_client
def remove(client: Client, name: GroupName) -> None:
    """Remove a group that has no members."""
    client.delete_group(name)
    say(f"Removed the group {name}.")


@app.command()
@with_client
def violations(client: Client, as_json: AsJson = False) -> None:
    """List the rules that stand broken. Exits with 1 if any is hard."""
    found = client.violations()
    if as_json:
        print_json({"violations": found})
    else:
        rows = ((v.kind, "hard" if v.hard else "soft", v.detail) for v in found)
        print_table(("kind", "rule", "detail"), rows, empty="No rule is broken.")
    if any(violation.hard for violation in found):
        raise typer.Exit(Exit.REFUSED)


def _print_groups(groups: list[GroupView]) -> None:
    # The rules load numpy, which most commands need not wait for.
    from earmark.core.rules.groups import POLICIES

    rows = (
        (
            g.name,
            g.policy,
            "hard" if g.hard else "soft",
            ", else ".join([*g.tightest, g.scope]) if "scope" in POLICIES[g.policy].fields else "",
            g.max_per_domain if "max_per_domain" in POLICIES[g.policy].fields else "",
            ",".join(filter(None, (pairs_text(g.labels), *g.traits))),
            g.size,
        )
        for g in groups
    )
    print_table(("group", "policy", "rule", "scope", "max", "hosts", "members"), rows, empty="No groups yet.")

"""Commands for the Nova plug-in."""

from typing import Annotated

import typer

from earmark.cli.common import AsJson, DryRun, Where, connected, out, print_json
from earmark.cli.heal import OsCloud
from earmark.core.model import Group
from earmark.errors import InvalidInput

app = typer.Typer(help="Work with the Nova plug-in.", no_args_is_help=True)


@app.command("load-groups")
@connected
def load_groups(
    where: Where,
    os_cloud: OsCloud = None,
    prune: Annotated[
        bool,
        typer.Option(
            "--prune", help="Drop the groups that Nova does not list. Only an administrator is shown all."
        ),
    ] = False,
    dry_run: DryRun = False,
    as_json: AsJson = False,
) -> None:
    """Load Nova's server groups, so that their rules hold from the first migration on."""
    try:
        from earmark.openstack.heal.sdk import SdkApi
    except ModuleNotFoundError as error:
        raise InvalidInput(f'{error}. In a clone, run: pip install ".[openstack]"') from None
    from earmark.openstack.heal.nova import Nova

    groups = [_spec(group, members) for group, members in Nova(SdkApi(os_cloud)).groups()]
    with where.open() as client:
        loaded = client.load_nova_groups(groups, prune=prune, dry_run=dry_run)
    if as_json:
        print_json(loaded)
        return
    out.print(
        f"Groups in Nova: {len(groups)}. With a placed member: {loaded.groups}. "
        f"Placed members: {loaded.members}. Groups dropped: {loaded.dropped}."
        + (" Nothing was changed." if dry_run else ""),
        soft_wrap=True,
    )


def _spec(group: Group, members: list[str]) -> dict[str, object]:
    return {
        "uuid": group.name.rpartition("(")[2].removesuffix(")"),  # It is named "NAME (UUID)".
        "policy": group.policy if group.hard else f"soft-{group.policy}",
        "max_server_per_host": group.max_per_domain,
        "members": members,
    }

"""Commands for the Nova plug-in."""

from typing import Annotated

import typer

from earmark.cli.common import AsJson, DryRun, Where, connected, out, print_json
from earmark.cli.flags import switch
from earmark.cli.heal import OsCloud

app = typer.Typer(help="Work with the Nova plug-in.", no_args_is_help=True)


@app.command("load-groups")
@connected
def load_groups(
    where: Where,
    os_cloud: OsCloud = None,
    prune: Annotated[
        bool,
        switch("--prune", "Drop the groups that Nova does not list. Only an administrator is shown all."),
    ] = False,
    dry_run: DryRun = False,
    as_json: AsJson = False,
) -> None:
    """Load Nova's server groups, so that their rules hold from the first migration on."""
    from earmark.openstack.compute.calls import Compute

    groups = Compute.connect(os_cloud).group_specs()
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

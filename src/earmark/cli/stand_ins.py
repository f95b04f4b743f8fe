"""`earmark placement-manage` and `earmark placement-status`, for deployment tools that call stock's."""

import os
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NamedTuple

import typer

from earmark.cli.common import AsJson, print_json
from earmark.cli.flags import option
from earmark.cli.printing import say
from earmark.errors import InvalidInput

if TYPE_CHECKING:
    from earmark.openstack.placement_conf import PlacementConf

app = typer.Typer()
manage = typer.Typer(help="Stand in for Placement's placement-manage.", no_args_is_help=True)
status = typer.Typer(help="Stand in for Placement's placement-status.", no_args_is_help=True)
db = typer.Typer(help="Work on Earmark's database. Stock's is never altered.", no_args_is_help=True)
upgrade = typer.Typer(help="Check before a start or an upgrade.", no_args_is_help=True)
app.add_typer(manage, name="placement-manage")
app.add_typer(status, name="placement-status")
manage.add_typer(db, name="db")
status.add_typer(upgrade, name="upgrade")


class _Files(NamedTuple):
    files: list[Path]
    folders: list[Path]


@manage.callback()
@status.callback()
def configuration(
    context: typer.Context,
    config_file: Annotated[
        list[Path] | None, option("--config-file", "FILE", "By default, /etc/placement/placement.conf.")
    ] = None,
    config_dir: Annotated[list[Path] | None, option("--config-dir", "DIR", "Read its *.conf too.")] = None,
) -> None:
    context.obj = _Files(config_file or [], config_dir or [])


@db.command()
def sync(context: typer.Context) -> None:
    """Make Earmark's tables, or bring them up to this release."""
    from earmark.ledger.store import Store

    with closing(Store.open(_own_database(_conf(context.obj)))) as store:
        say(f"The database {store.backend.address} is up to date.")


@db.command()
def version(context: typer.Context) -> None:
    """Print the migration that this release needs, if the database has it."""
    from earmark.ledger.store import Store, schema

    Store.open(_own_database(_conf(context.obj)), create=False).close()
    say(schema.MIGRATION)


@db.command("online_data_migrations")
def online_data_migrations(
    context: typer.Context,
    max_count: Annotated[int | None, typer.Option(min=1, help="Taken for stock's sake.")] = None,
) -> None:
    """Confirm that `db sync` has run. Earmark leaves no migration for later."""
    from earmark.ledger.store import Store

    Store.open(_own_database(_conf(context.obj)), create=False).close()
    say("There is nothing to migrate.")


@upgrade.command(epilog="Exits with 0 for success, 1 for a warning and 2 for a failure.")
def check(context: typer.Context, as_json: AsJson = False) -> None:
    """Check that this release can serve the database, and that stock's data was imported."""
    from earmark.openstack.transfer.upgrade_checks import upgrade_checks

    conf = _conf(context.obj)
    checks = upgrade_checks(_own_database(conf), conf.database)
    if as_json:
        print_json({"name": "Upgrade Check Results", "checks": [each._asdict() for each in checks]})
    else:
        for each in checks:
            say(f"Check: {each.check}")
            say(f"Result: {each.result.name.capitalize()}")
            say(f"Details: {each.details}")
    raise typer.Exit(max(each.result for each in checks))


def _conf(given: _Files) -> "PlacementConf":
    from earmark.openstack.placement_conf import read_conf

    for folder in given.folders:
        if not folder.is_dir():
            raise InvalidInput(f"--config-dir: There is no directory {folder}.")
    usual = Path(os.environ.get("OS_PLACEMENT_CONFIG_DIR", "/etc/placement"), "placement.conf")
    files = given.files or ([usual] if usual.exists() else [])
    return read_conf([*files, *(file for folder in given.folders for file in sorted(folder.glob("*.conf")))])


def _own_database(conf: "PlacementConf") -> str:
    """There is no default: a playbook must not succeed on a stray file."""
    if database := os.environ.get("EARMARK_DB") or conf.earmark.database:
        return database
    raise InvalidInput(
        "Name Earmark's database: set `database` in placement.conf's [earmark], or EARMARK_DB."
    )

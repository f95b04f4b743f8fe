"""`earmark import-placement`, `export-placement` and `compare-placement`."""

import copy
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from earmark.cli.common import DEFAULT_DATABASE, AsJson, DryRun, Exit, Where, connected, err, print_json
from earmark.cli.flags import Texts, argument, option, switch
from earmark.cli.printing import note_dry_run, plural, progress_bar, say
from earmark.errors import InvalidInput

if TYPE_CHECKING:
    from earmark.openstack.placement_conf import PlacementConf
    from earmark.openstack.transfer.import_checks import Changes
    from earmark.openstack.transfer.service import Credentials, Service
    from earmark.openstack.transfer.snapshot import Snapshot

app = typer.Typer()

_HTTP = ("http://", "https://")
_LISTED = 50
_STOCK = "Stock Placement's credentials"

Stock = Annotated[str | None, argument("URL", "Stock Placement's address. By default, the catalogue's.")]
OsCloud = Annotated[str | None, option("--os-cloud", "NAME", "An entry of clouds.yaml. Or set OS_*.", _STOCK)]
OsToken = Annotated[
    str | None,
    typer.Option(
        envvar="OS_AUTH_TOKEN",
        metavar="TOKEN",
        help="A token. With no credentials: admin.",
        rich_help_panel=_STOCK,
    ),
]
OsCacert = Annotated[str | None, option("--os-cacert", "PATH", "The CA of its certificate.", _STOCK)]


@app.command("import-placement", epilog="Example: earmark import-placement --config-file placement.conf")
def import_placement(
    source: Annotated[
        str | None, argument("SOURCE", "Placement's database, as a URL or path, or its API.")
    ] = None,
    config_file: Annotated[
        list[Path] | None, option("--config-file", "FILE", "Read the database it names.")
    ] = None,
    db: Annotated[
        str | None,
        typer.Option(envvar="EARMARK_DB", metavar="PATH_OR_URL", help="Earmark's own, if not the file's."),
    ] = None,
    replace: Annotated[bool, switch("--replace", "Discard what an earlier import brought.")] = False,
    force: Annotated[
        bool, switch("--force", "With --replace: discard even what Earmark itself has granted.")
    ] = False,
    dry_run: DryRun = False,
    os_cloud: OsCloud = None,
    os_token: OsToken = None,
    os_cacert: OsCacert = None,
    as_json: AsJson = False,
) -> None:
    """Copy all that stock Placement knows into Earmark, in one commit, and verify it."""
    from earmark.openstack.placement_conf import read_conf
    from earmark.openstack.transfer.credentials import credentials_for
    from earmark.openstack.transfer.importing import import_snapshot, load_fleet, rehearse_import
    from earmark.openstack.transfer.snapshot import differences, snapshot_of
    from earmark.openstack.transfer.stock_database import read_database

    if force and not replace:
        raise InvalidInput("--force needs --replace.")
    conf = read_conf(config_file or [])
    if config_file:
        source = _source_in(conf, source, config_file[-1])
    db = db or conf.earmark.database or DEFAULT_DATABASE

    def read() -> "Snapshot":
        if source is not None and not source.startswith(_HTTP):
            return read_database(source)
        with _opened(source, credentials_for(os_cloud, os_token, os_cacert)) as service:
            return service.read()

    snapshot = read()
    if dry_run:
        _report_rehearsal(snapshot, rehearse_import(db, snapshot, replacing=replace, force=force), as_json)
        return
    changes = import_snapshot(db, snapshot, replacing=replace, force=force)
    if replace and not as_json:
        say(f"Consumers: {_counted(changes)}.", "dim", err)
    # Both are read afresh, so that a write to Placement in the meantime shows too.
    fleet = load_fleet(db)
    latest = read()
    ours = snapshot_of(fleet, "placement")
    snapshot.notes += [note for note in latest.notes if note not in snapshot.notes]
    # Native hosts may have names of their own.
    ours.terms = {
        kind: [name for name in ours.terms[kind] if name in latest.terms[kind]] for kind in ours.terms
    }
    found = list(differences(latest, ours, ("the source", "Earmark"), generations=True))
    advice = "The source changed meanwhile. Stop what writes to it, and import again with --replace."
    _report("Imported", snapshot, found, advice, as_json)


@app.command(
    "export-placement", epilog="Example: earmark export-placement http://127.0.0.1:8780 --db earmark.db"
)
@connected
def export_placement(
    where: Where,
    target: Stock = None,
    resume: Annotated[bool, switch("--resume", "Finish an export that was cut short.")] = False,
    os_cloud: OsCloud = None,
    os_token: OsToken = None,
    os_cacert: OsCacert = None,
    as_json: AsJson = False,
) -> None:
    """Fill an empty stock Placement service with all that it can hold of Earmark's fleet, and verify it."""
    from earmark.openstack.transfer.credentials import credentials_for
    from earmark.openstack.transfer.exporting import export_snapshot
    from earmark.openstack.transfer.importing import load_fleet
    from earmark.openstack.transfer.snapshot import differences, snapshot_of

    credentials = credentials_for(os_cloud, os_token, os_cacert)
    (db, url) = where.resolved()

    def read() -> "Snapshot":
        if url is None:
            return snapshot_of(load_fleet(db or DEFAULT_DATABASE), "anyone")
        with _opened(url, _own_credentials(where, credentials)) as earmark:
            return earmark.read()

    before = read()
    snapshot = copy.deepcopy(before)
    with _opened(target, credentials) as stock:
        export_snapshot(snapshot, stock, resuming=resume)
        found = list(differences(snapshot, stock.read(), ("Earmark", "stock"), generations=False))
    found += differences(before, read(), ("the export", "Earmark now"), generations=False)
    _report(
        "Exported",
        snapshot,
        found,
        "Stop what writes to either, and export to an empty service again.",
        as_json,
    )


@app.command(
    "compare-placement", epilog="Example: earmark compare-placement http://stock:8778 --url http://new:8778"
)
@connected
def compare_placement(
    where: Where,
    stock: Stock = None,
    query: Annotated[Texts, option("--query", "QUERY", "Ask for these candidates too. Repeatable.")] = None,
    os_cloud: OsCloud = None,
    os_token: OsToken = None,
    os_cacert: OsCacert = None,
    as_json: AsJson = False,
) -> None:
    """Ask stock Placement and a running Earmark the same read-only questions, and print the differences."""
    from earmark.openstack.transfer.comparing import compare
    from earmark.openstack.transfer.credentials import credentials_for

    if (url := where.resolved()[1]) is None:
        raise InvalidInput("Give the address of a running Earmark with --url.")
    credentials = credentials_for(os_cloud, os_token, os_cacert)
    with (
        _opened(stock, credentials) as theirs,
        _opened(url, _own_credentials(where, credentials), quiet=True) as ours,
    ):
        result = compare(theirs, ours, query or ())
    if as_json:
        print_json(result)
    else:
        _print_lines(result.notes, result.differences)
        subjects = f"{plural(result.providers, 'provider')}, {plural(result.consumers, 'consumer')}"
        verdict = plural(len(result.differences), "difference") if result.differences else "No differences"
        say(f"{verdict} in {subjects} and {plural(result.questions, 'question')}.", "bold")
    raise typer.Exit(Exit.REFUSED if result.differences else Exit.DONE)


def _source_in(conf: "PlacementConf", given: str | None, file: Path) -> str:
    if given is not None:
        raise InvalidInput("Give a source or --config-file, and not both.")
    if not conf.database:
        raise InvalidInput(f"{file} has no `connection` in [placement_database].")
    return conf.database


def _own_credentials(where: Where, stock: "Credentials") -> "Credentials":
    """Earmark's own token if there is one. Otherwise both are behind one Keystone."""
    token = where.token()
    return stock._replace(
        token=(lambda: token) if token else stock.token, verify=where.ca_file or stock.verify
    )


@contextmanager
def _opened(url: str | None, credentials: "Credentials", *, quiet: bool = False) -> Iterator["Service"]:
    from earmark.openstack.transfer.service import Service

    if url is None and credentials.endpoint is None:
        raise InvalidInput("Name stock Placement, or give --os-cloud so that it is found in the catalogue.")
    address = url or (credentials.endpoint or str)()
    if quiet:
        with Service(address, credentials) as service:
            yield service
        return
    with progress_bar() as bar:
        task = bar.add_task("Connecting", total=None)

        def advance(stage: str, done: int, total: int) -> None:
            bar.update(task, description=stage, completed=done, total=total)

        with Service(address, credentials, advance) as service:
            yield service


def _report(verb: str, snapshot: "Snapshot", found: list[str], advice: str, as_json: bool) -> None:
    counts = {"providers": len(snapshot.providers), "consumers": len(snapshot.consumers)}
    over = snapshot.over_capacity()
    if as_json:
        print_json(counts | {"over_capacity": over, "notes": snapshot.notes, "differences": found})
    else:
        _print_lines([*snapshot.notes, *(f"{name} is over capacity, as it was." for name in over)], found)
        what = f"{plural(counts['providers'], 'provider')} and {plural(counts['consumers'], 'consumer')}"
        say(f"{verb} {what}, but they differ. {advice}" if found else f"{verb} and verified {what}.", "bold")
    raise typer.Exit(Exit.REFUSED if found else Exit.DONE)


def _report_rehearsal(snapshot: "Snapshot", changes: "Changes", as_json: bool) -> None:
    counts = {"providers": len(snapshot.providers), "consumers": len(snapshot.consumers)}
    if as_json:
        about = {"over_capacity": snapshot.over_capacity(), "notes": snapshot.notes, "differences": []}
        print_json(counts | about | changes._asdict())
    else:
        lines = [f"Consumer {uuid} would be removed." for uuid in changes.removed]
        lines += [f"Consumer {uuid} would get other allocations." for uuid in changes.changed]
        _print_lines(snapshot.notes, lines)
        say(
            f"Would import {plural(counts['providers'], 'provider')}. Consumers: {_counted(changes)}.", "bold"
        )
    note_dry_run(True)


def _counted(changes: "Changes") -> str:
    return ", ".join(f"{len(uuids):,} {what}" for what, uuids in changes._asdict().items())


def _print_lines(notes: list[str], found: list[str]) -> None:
    for note in notes[:_LISTED]:
        say(note, "yellow", err)
    for difference in found[:_LISTED]:
        say(difference)
    if more := len(notes[_LISTED:]) + len(found[_LISTED:]):
        say(f"There are {more:,} more lines, which --json lists.", "dim", err)

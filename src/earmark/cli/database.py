"""`earmark backup`, `restore` and `check`. Each opens the database itself, while servers run or not."""

import os
import time
from contextlib import closing
from pathlib import Path
from typing import Annotated

import typer

from earmark.cli.common import DEFAULT_DATABASE, AsJson, Exit, err, print_json
from earmark.cli.flags import switch
from earmark.cli.printing import plural, say, time_text
from earmark.errors import Conflict, InvalidInput, Unavailable

app = typer.Typer()

_REMEDY = "Go back to a backup with `earmark restore FILE --replace`."

Database = Annotated[
    str | None,
    typer.Option(
        "--db", envvar="EARMARK_DB", metavar="PATH_OR_URL", help="The database. By default, earmark.db."
    ),
]
File = Annotated[Path, typer.Argument(metavar="FILE", help="The backup.", show_default=False)]


@app.command(epilog="Example: earmark backup --db postgresql://db/earmark monday.backup")
def backup(file: File, db: Database = None, as_json: AsJson = False) -> None:
    """Write one snapshot of the database to a file, without holding up claims."""
    from earmark.ledger.store import Store
    from earmark.ledger.store.backup import back_up

    with closing(Store.open(_chosen(db), create=False, any_format=True)) as store:
        contents = back_up(store, file, time.time())
    if as_json:
        print_json(contents._asdict())
    else:
        say(f"Wrote revision {contents.revision} to {file}: {_counted(contents.records)}.")


@app.command()
def restore(
    file: File,
    db: Database = None,
    replace: Annotated[bool, switch("--replace", "Discard what the database holds.")] = False,
    as_json: AsJson = False,
) -> None:
    """Fill a database of any kind from a backup, whole or not at all."""
    from earmark.ledger.store import Store
    from earmark.ledger.store import backup as backups
    from earmark.ledger.store.damaged_file import damaged_file, name_aside

    # Before a database is made for it.
    backups.opening_of(file)
    if (damaged := damaged_file(_chosen(db))) is None:
        with closing(Store.open(_chosen(db))) as store:
            contents = backups.restore(store, file, replacing=replace)
    elif replace:
        aside = name_aside(damaged)
        contents = backups.restore_over_damage(damaged, aside, file)
        say(f"The damaged file is kept as {aside}.", "yellow", err)
    else:
        detail = f"{damaged} is damaged, or is no database. Add --replace to set it aside."
        raise Conflict(detail, code="not_empty")
    if as_json:
        print_json(contents._asdict())
        return
    say(f"Restored the backup of {time_text(contents.at)}: {_counted(contents.records)}.")
    if "agent" in contents.records:
        say("Each host with an agent takes nothing new until that has reported.", "dim", err)


@app.command(epilog="Exits with 1 if a hard rule stands broken, and with 6 if the data is damaged.")
def check(db: Database = None, as_json: AsJson = False) -> None:
    """Recompute every invariant from the stored records. Nothing is changed."""
    from earmark.ledger.store import Store
    from earmark.ledger.store.audit import audit
    from earmark.ledger.store.damaged_file import damaged_file

    if damaged := damaged_file(_chosen(db)):
        raise Unavailable(f"{damaged} is damaged, or is no database. {_REMEDY}")
    with closing(Store.open(_chosen(db), create=False, any_format=True)) as store:
        found = audit(store)
        risks = store.risks()
    broken = any(violation.hard for violation in found.violations)
    if as_json:
        print_json(found._asdict() | {"violations": [v._asdict() for v in found.violations], "risks": risks})
    else:
        for risk in risks:
            say(f"Warning: {risk}", "yellow", err)
        for damage in found.damage:
            say(f"Damage: {damage}", "red")
        for violation in found.violations:
            say(f"{'Hard' if violation.hard else 'Soft'} rule: {violation.detail}")
        verdict = (
            "is damaged" if found.damage else "is whole, and breaks hard rules" if broken else "is sound"
        )
        say(f"Revision {found.revision} {verdict}: {_counted(found.records)}.")
        if found.damage:
            say(_REMEDY)
    raise typer.Exit(Exit.FAILED if found.damage else Exit.REFUSED if broken else Exit.DONE)


def _chosen(db: str | None) -> str:
    if db is None and os.environ.get("EARMARK_URL"):
        raise InvalidInput(
            "EARMARK_URL names a server, and this command opens a database. Name it with --db."
        )
    return DEFAULT_DATABASE if db is None else db


def _counted(records: dict[str, int]) -> str:
    return ", ".join(plural(records.get(kind, 0), kind) for kind in ("provider", "claim", "group", "token"))

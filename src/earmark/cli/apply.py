"""`earmark apply`."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from earmark.cli.claim_views import print_claim_table
from earmark.cli.common import AsJson, DryRun, Exit, Where, connected, out, print_json
from earmark.cli.flags import Encoding, Texts, argument, option, switch
from earmark.cli.printing import note_dry_run, plural, print_refusal, progress_bar, say
from earmark.core.wire.apply import Applied
from earmark.errors import InvalidInput

app = typer.Typer()

# One call places every claim in the files, which may be many thousands.
_WAIT_SECONDS = 1800.0


@app.command(epilog="Example: earmark apply hosts.csv groups.yaml claims.csv --dry-run")
@connected
def apply(
    where: Where,
    files: Annotated[list[Path], argument("FILE", "YAML, JSON or CSV. - is standard input.")],
    kind: Annotated[
        Literal["hosts", "claims"] | None, typer.Option(help="What a table holds, if that is not plain.")
    ] = None,
    column: Annotated[
        Texts, option("--column", "HEADING=NAME", "Read a column as another, as in Cores=vcpu. Repeatable.")
    ] = None,
    ignore_column: Annotated[
        Texts, option("--ignore-column", "HEADING", "Leave a column out. Repeatable.")
    ] = None,
    ignore_unknown: Annotated[
        bool, switch("--ignore-unknown-columns", "Leave out each column that means nothing here.")
    ] = False,
    encoding: Encoding = None,
    dry_run: DryRun = False,
    as_json: AsJson = False,
) -> None:
    """Add the hosts, groups and projects in files, and place their claims, as one change."""
    from earmark.files.columns import IGNORED, ColumnChoices
    from earmark.files.description import Description

    meanings = dict(map(_heading_and_meaning, column or ())) | dict.fromkeys(ignore_column or (), IGNORED)
    description = Description(encoding, ColumnChoices(meanings, ignore_unknown))
    with progress_bar() as progress:
        for path in files:
            task = progress.add_task(f"Reading {path.name}", total=None)
            for done, total in description.read(path, kind):
                progress.update(task, completed=done, total=total)
        spec = description.spec
        progress.add_task(f"Placing {plural(len(spec.claims), 'claim')}", total=None)
        with where.open_or_make(dry_run=dry_run, timeout=_WAIT_SECONDS) as client:
            try:
                applied = client.apply(spec, dry_run=dry_run)
            except InvalidInput as error:
                raise description.located(error) from None
    if as_json:
        print_json(applied)
    else:
        _report(applied)
    note_dry_run(dry_run)
    if applied.refused:
        raise typer.Exit(Exit.REFUSED)


def _heading_and_meaning(text: str) -> tuple[str, str]:
    heading, _, meaning = map(str.strip, text.rpartition("="))
    if not (heading and meaning):
        raise InvalidInput(f"--column: Expected HEADING=NAME, as in Cores=vcpu, and not {text[:80]!r}.")
    return heading, meaning


def _report(applied: Applied) -> None:
    print_claim_table(applied.claims)
    for refusal in applied.refused:
        say("")
        print_refusal(f"Refused {refusal.name}: {refusal.detail}", refusal.reasons, refusal.hint, out)
    written = {
        "model": applied.models,
        "host": applied.hosts,
        "group": applied.groups,
        "project": applied.projects,
    }
    changes = ", ".join(plural(count, noun) for noun, count in written.items() if count)
    summary = f"Added or changed: {changes}." if changes else "No host or group changed."
    if applied.claims or applied.refused:
        say("")
        summary += f" {plural(len(applied.claims), 'claim')} placed, {len(applied.refused):,} refused."
    say(summary)

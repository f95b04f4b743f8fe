"""`earmark audit` and `earmark heal`. Their flags and exit codes are those of `nova-manage placement`."""

import os
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from earmark.cli.common import DEFAULT_DATABASE, AsJson, Exit, Where, connected, err, out, print_json
from earmark.cli.flags import option, switch
from earmark.cli.printing import say
from earmark.errors import EarmarkError, InvalidInput
from earmark.openstack.heal import exits

app = typer.Typer()
_PANEL = "Audit and repair"

OsCloud = Annotated[
    str | None,
    typer.Option(
        metavar="NAME", help="An entry of clouds.yaml. Or set OS_CLOUD, or the other OS_* variables."
    ),
]
EvidenceFiles = Annotated[
    list[Path] | None,
    typer.Option(
        "--evidence",
        help="The output of `earmark agent evidence`, or a folder of such files. May be repeated.",
    ),
]
JournalFile = Annotated[
    Path | None,
    typer.Option("--journal", help="Where to record each change. By default, a new file in this directory."),
]
Verbose = Annotated[bool, switch("--verbose", "Also show every proof, and what was skipped.")]


class _WithNovasExits(TyperCommand):
    """Typer ends a mistaken command line with 2, which from `heal` means that a node has no provider."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        try:
            return super().parse_args(ctx, args)
        except Exception as error:
            # The class of such errors is not public.
            if getattr(error, "exit_code", None) == Exit.BAD_INPUT:
                error.exit_code = exits.BAD_INPUT  # type: ignore[attr-defined]
            raise


@app.command(cls=_WithNovasExits, rich_help_panel=_PANEL)
@connected
def audit(
    where: Where,
    delete: Annotated[bool, switch("--delete", "Free the allocations that nothing uses.")] = False,
    resource_provider: Annotated[
        str | None,
        typer.Option(
            "--resource_provider",
            "--resource-provider",
            metavar="UUID",
            help="Only this provider. Or its name.",
        ),
    ] = None,
    strict: Annotated[bool, switch("--strict", "Exit with 3 for a finding of any kind.")] = False,
    evidence: EvidenceFiles = None,
    journal: JournalFile = None,
    os_cloud: OsCloud = None,
    verbose: Verbose = False,
    as_json: AsJson = False,
) -> None:
    """Compare the allocations with what is running, in an OpenStack cloud or (--url, --db) a native fleet.

    Exits with 0: no orphans, 1: failed, 3: orphans found, 4: orphans deleted, 127: bad input.
    """
    from earmark.openstack.heal import runs
    from earmark.openstack.heal.session import Session

    with _ending(exits.AUDIT_FAILED):
        if not _is_native(where, os_cloud):
            session = Session(
                out, err, print_json if as_json else None, os_cloud, evidence or (), journal, verbose=verbose
            )
            code = session.run(
                lambda reader, writer: runs.audit(
                    reader, writer if delete else None, resource_provider, strict=strict
                )
            )
        elif delete or resource_provider or evidence or journal or os_cloud:
            raise InvalidInput(
                "--delete, --resource_provider, --evidence, --journal and --os-cloud are for OpenStack. "
                "In a native fleet the agents give the evidence, and each finding names its repair."
            )
        else:
            code = _audit_fleet(where, as_json)
    raise typer.Exit(code)


@app.command(cls=_WithNovasExits, rich_help_panel=_PANEL)
def heal(
    instance: Annotated[str | None, option("--instance", "UUID", "Only this server.")] = None,
    host: Annotated[
        list[str] | None, option("--host", "NAME", "Only the servers of this host. May be repeated.")
    ] = None,
    max_count: Annotated[str | None, option("--max-count", "N", "Stop after repairing N servers.")] = None,
    dry_run: Annotated[bool, switch("--dry-run", "Show the repairs, and change nothing.")] = False,
    force: Annotated[
        bool, switch("--force", "With --instance: exit with 0 even if it needed no repair.")
    ] = False,
    skip_port_allocations: Annotated[
        bool, switch("--skip-port-allocations", "Do not ask Neutron. What ports hold is kept.")
    ] = False,
    cell: Annotated[str | None, option("--cell", "UUID", "Not served: use --host.")] = None,
    evidence: EvidenceFiles = None,
    provider: Annotated[
        list[str] | None,
        option("--provider", "NAME", "Where the facts leave a choice, take this provider. May be repeated."),
    ] = None,
    journal: JournalFile = None,
    undo: Annotated[
        Path | None, option("--undo", "JOURNAL", "Reverse an earlier heal or `audit --delete`.")
    ] = None,
    os_cloud: OsCloud = None,
    verbose: Verbose = False,
    as_json: AsJson = False,
) -> None:
    """Give each server of an OpenStack cloud its right allocation, nested providers included.

    Exits with 0: repaired, 1: more remain, 2: no compute node, 3: not written, 4: nothing repaired,
    5 to 7: ports not read, written or rolled back, 8: a device is in doubt, 127: bad input, 255: failed.
    """
    from earmark.openstack.heal import runs
    from earmark.openstack.heal.session import Session

    session = Session(
        out,
        err,
        print_json if as_json else None,
        os_cloud,
        evidence or (),
        journal,
        provider or (),
        skip_port_allocations,
        dry_run,
        verbose,
    )
    with _ending(exits.UNEXPECTED):
        _check_scope(instance, host, cell, force)
        most = None if instance is not None else _count(max_count)
        if undo is None:
            code = session.run(
                partial(
                    runs.heal, instance=instance, hosts=host or (), most=most, force=force, dry_run=dry_run
                )
            )
        elif instance or host or max_count or evidence or provider or skip_port_allocations:
            raise InvalidInput(
                "--undo reverses a whole journal, and takes no flag that chooses servers or providers."
            )
        else:
            code = session.run(partial(runs.undo, journal=undo, dry_run=dry_run))
    raise typer.Exit(code)


@contextmanager
def _ending(failure: int) -> Iterator[None]:
    """A crash must not end with Python's 1, which from `heal` means "call me again"."""
    try:
        yield
    except EarmarkError as error:
        err.print(f"earmark: {error.detail}")
        raise typer.Exit(exits.BAD_INPUT if isinstance(error, InvalidInput) else failure) from None
    except Exception:
        traceback.print_exc()
        raise typer.Exit(failure) from None


def _is_native(where: Where, os_cloud: str | None) -> bool:
    """Flags decide, then OpenStack's variables, then Earmark's, then a database in this directory."""
    if where.db is not None or where.url is not None:
        return True
    if os_cloud is not None or any(
        os.environ.get(name) for name in ("OS_CLOUD", "OS_AUTH_URL", "OS_AUTH_TYPE")
    ):
        return False
    return (
        bool(os.environ.get("EARMARK_URL") or os.environ.get("EARMARK_DB")) or Path(DEFAULT_DATABASE).exists()
    )


def _audit_fleet(where: Where, as_json: bool) -> int:
    from earmark.openstack.heal.show import show_findings

    with where.open() as client:
        audit = client.audit()
    if as_json:
        print_json(audit)
    else:
        show_findings(out, audit.findings)
        for note in audit.unchecked:
            say(note, "yellow")
        out.print(f"Findings: {len(audit.findings)}.")
    return exits.AUDIT_FOUND if audit.findings else 0


def _check_scope(instance: str | None, hosts: list[str] | None, cell: str | None, force: bool) -> None:
    if cell is not None:
        raise InvalidInput(
            "Nova's API does not show cells. Give --host for each host that "
            "`nova-manage cell_v2 list_hosts --cell_uuid UUID` lists, or leave --cell out to heal every cell."
        )
    if instance is not None and hosts:
        raise InvalidInput("Give --instance or --host, and not both.")
    if force and instance is None:
        raise InvalidInput("--force needs --instance.")


def _count(text: str | None) -> int | None:
    if text is not None and not (text.isdecimal() and len(text) < 20 and int(text) > 0):
        raise InvalidInput(f"--max-count takes a whole number above 0, and not {text!r}.")
    return None if text is None else int(text)

"""`earmark plan` and `earmark drain`."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated, Any

import typer

from earmark.cli import completing, flags
from earmark.cli.common import AsJson, Exit, Where, connected, err, print_json
from earmark.cli.flags import Texts, option, switch
from earmark.cli.printing import plural, print_refusal, print_table, say
from earmark.cli.selecting import Hosts, Selector, chosen_names
from earmark.cli.shape_flags import ShapeFlags, with_shape_flags
from earmark.cli.with_nova import PANEL, AskNova, OsCloud, drain_with_nova, plan_with_nova
from earmark.core.wire.claims import ClaimSpec
from earmark.core.wire.plans import Plan, PlanSpec, Stuck
from earmark.errors import InvalidInput

if TYPE_CHECKING:
    from earmark.cli.migrating import Migration
    from earmark.openstack.compute.draining import NovaMigration

app = typer.Typer()
goals = typer.Typer(help="Work out which claims to move. Nothing is changed.", no_args_is_help=True)
app.add_typer(goals, name="plan")

WAIT_SECONDS = 600.0
INTERRUPTED = 128

Scope = Annotated[Texts, option("--host", "HOST", "Only these hosts. Repeatable.", None, completing.hosts)]
Keep = Annotated[Texts, option("--keep", "CLAIM", "Do not move it. Repeatable.", None, completing.claims)]
Exec = Annotated[
    str | None,
    option("--exec", "COMMAND", "Migrates one VM. No shell runs it. It takes {claim}, {from} and {to}."),
]
RelaxLabels = Annotated[
    Texts, option("--relax-label", "KEY", "Let a stuck claim go to a host that lacks this label. Repeatable.")
]
MaxMoves = Annotated[int, typer.Option(min=0, metavar="N", help="Plan no more moves than this.")]


@goals.command("drain")
@connected
def plan_drain(
    where: Where,
    hosts: Hosts = None,
    selector: Selector = None,
    keep: Keep = None,
    relax_label: RelaxLabels = None,
    max_moves: MaxMoves = 1000,
    nova: AskNova = False,
    os_cloud: OsCloud = None,
    as_json: AsJson = False,
) -> None:
    """Empty hosts."""
    _show(where, _spec("drain", hosts, keep, max_moves, relax_label), selector, nova, os_cloud, as_json)


@goals.command("make-room", epilog="Example: earmark plan make-room --vcpu 32 --gpu 4xA100-40C")
@connected
@with_shape_flags
def make_room(
    where: Where,
    shape: ShapeFlags,
    count: Annotated[int, typer.Option(min=1, metavar="N", help="Make room for this many.")] = 1,
    host: Scope = None,
    selector: Selector = None,
    keep: Keep = None,
    max_moves: MaxMoves = 1000,
    nova: AskNova = False,
    os_cloud: OsCloud = None,
    as_json: AsJson = False,
) -> None:
    """Make room for a request that fragmentation blocks."""
    spec_of_plan = _spec("make-room", host, keep, max_moves) | {
        "claim": shape.body(ClaimSpec),
        "count": count,
    }
    _show(where, spec_of_plan, selector, nova, os_cloud, as_json)


def _add_goal(goal: str, about: str) -> None:
    @goals.command(goal, help=about)
    @connected
    def command(
        where: Where,
        host: Scope = None,
        selector: Selector = None,
        keep: Keep = None,
        max_moves: MaxMoves = 1000,
        nova: AskNova = False,
        os_cloud: OsCloud = None,
        as_json: AsJson = False,
    ) -> None:
        _show(where, _spec(goal, host, keep, max_moves), selector, nova, os_cloud, as_json)


_add_goal("consolidate", "Empty as many hosts as possible.")
_add_goal("balance", "Even out the load of the hosts.")
_add_goal("repair", "Mend broken group rules and overfull hosts.")


@app.command(
    epilog="Example: earmark drain gpu-1 --exec 'virsh migrate --live {claim} qemu+ssh://{to}/system'"
)
@connected
def drain(
    where: Where,
    hosts: Hosts = None,
    selector: Selector = None,
    command: Exec = None,
    migrate: Annotated[bool, switch("--migrate", "Have Nova migrate the servers.", PANEL)] = False,
    cold: Annotated[bool, switch("--cold", "Restart running servers to move them.", PANEL)] = False,
    timeout: Annotated[
        float,
        typer.Option(min=1, metavar="SECONDS", help="The wait for one migration.", rich_help_panel=PANEL),
    ] = 3600,
    keep: Keep = None,
    relax_label: RelaxLabels = None,
    reason: flags.Reason = None,
    nova: AskNova = False,
    os_cloud: OsCloud = None,
    as_json: AsJson = False,
) -> None:
    """Cordon hosts and move their VMs away, one by one. Without --exec or --migrate, only show the plan."""
    if command is not None and (migrate or nova or os_cloud):
        raise InvalidInput("--exec is for native hosts. To have Nova move its servers, give only --migrate.")
    if cold and not migrate:
        raise InvalidInput("--cold needs --migrate.")
    if migrate and (relax_label or reason):
        raise InvalidInput("--relax-label and --reason are for native hosts, and do not go with --migrate.")
    spec = _spec("drain", hosts, keep, 1000, relax_label)
    if migrate:
        with where.open(timeout=WAIT_SECONDS) as client:
            hosts = chosen_names(client, hosts, selector)
            done, left, signal = drain_with_nova(
                client, hosts, keep or [], os_cloud, cold=cold, timeout=timeout
            )
        # A server whose migration failed late has left its host all the same.
        _end_drain(hosts, done, left, signal, as_json, failures=("failed", "unknown"))
    elif command is not None:
        _drain_by_command(where, spec, selector, command, reason, as_json)
    else:
        _show(where, spec, selector, nova, os_cloud, as_json)


def drain_card(
    where: Where, host: str, card: str, command: str | None, keep: Texts, reason: str | None, as_json: bool
) -> None:
    spec = _spec("drain", [host], keep, 1000) | {"cards": [card]}
    if command is None:
        _show(where, spec, None, False, None, as_json)
    else:
        _drain_by_command(where, spec, None, command, reason, as_json)


def _drain_by_command(
    where: Where, asked: dict[str, Any], selector: str | None, text: str, reason: str | None, as_json: bool
) -> None:
    from earmark.cli.draining import Drain
    from earmark.cli.migrating import Migration, Mover, migration_command, warn_if_held
    from earmark.cli.programs import Programs

    command = migration_command("--exec", text)
    programs = Programs()
    migrations = list[Migration]()
    spec = PlanSpec(**asked)

    def report(migration: Migration) -> None:
        migrations.append(migration)
        if not as_json:
            say(str(migration))
        warn_if_held(migration)

    with where.open(timeout=WAIT_SECONDS) as client, programs.interruptible():
        spec.hosts = chosen_names(client, spec.hosts, selector)
        left = Drain(client, programs, Mover(client, programs, command, report), spec).run(reason)
    if any(move.owner == "placement" for move in left.moves):
        left.notes.append(
            "--exec moves no server of Nova's, as Nova would not know of it. "
            "Run `earmark drain` with --migrate, and Nova carries the moves out."
        )
    _end_drain(spec.cards or spec.hosts, migrations, left, programs.interrupted, as_json)


def _end_drain(
    hosts: list[str],
    migrations: Sequence["Migration | NovaMigration"],
    left: Plan,
    signal: int | None,
    as_json: bool,
    failures: Sequence[str] = ("unknown",),
) -> None:
    unfinished = bool(left.moves or left.stuck) or any(each.outcome in failures for each in migrations)
    if as_json:
        print_json({"migrations": migrations, "moves": left.moves, "stuck": left.stuck, "notes": left.notes})
    elif unfinished:
        _print(left)
    else:
        say(f"Drained {', '.join(hosts)}.", "green")
        print_notes(left.notes)
    if signal:
        raise typer.Exit(INTERRUPTED + signal)
    raise typer.Exit(Exit.REFUSED if unfinished else Exit.DONE)


def _spec(goal: str, hosts: Texts, keep: Texts, most: int, relax: Texts = None) -> dict[str, Any]:
    spec: dict[str, Any] = {"goal": goal, "hosts": hosts or [], "keep": keep or [], "max_moves": most}
    return spec | {"relax_labels": relax} if relax else spec


def _show(
    where: Where, spec: dict[str, Any], selector: str | None, nova: bool, os_cloud: str | None, as_json: bool
) -> None:
    with where.open(timeout=WAIT_SECONDS) as client:
        if selector is not None or spec["goal"] == "drain":
            spec = spec | {"hosts": chosen_names(client, spec["hosts"], selector)}
        plan = plan_with_nova(client, spec, os_cloud) if nova or os_cloud else client.plan(spec)
    if as_json:
        print_json(plan)
    else:
        _print(plan)
    if plan.stuck:
        raise typer.Exit(Exit.REFUSED)


def _print(plan: Plan) -> None:
    rows = [
        (m.step, m.claim, m.source, m.to, "Nova" if m.owner == "placement" else "", ",".join(m.relax_labels))
        for m in plan.moves
    ]
    headings = ("step", "claim", "from", "to", "moved by", "relaxes")
    print_table(headings, rows, empty="" if plan.stuck else "Nothing to move.")
    if plan.room_on:
        after = f"After {plural(len(plan.moves), 'move')} there" if plan.moves else "There"
        say(f"{after} is room on {', '.join(dict.fromkeys(plan.room_on))}.", "green", err)
    print_stuck(plan.stuck)
    if not plan.complete:
        say("The plan stopped at a limit. Plan again after these moves.", "yellow", err)
    print_notes(plan.notes)


def print_notes(notes: list[str]) -> None:
    for note in notes:
        say(note, "yellow", err)


def print_stuck(stuck: list[Stuck]) -> None:
    for entry in stuck:
        where = f"{entry.claim} is stuck on {entry.host}. " if entry.claim else ""
        print_refusal(where + entry.detail, entry.reasons, entry.hint)

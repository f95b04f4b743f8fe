"""`earmark plan` and `earmark drain`."""

from typing import Annotated, Any

import typer

from earmark.cli import completing, flags
from earmark.cli.common import AsJson, Exit, Where, connected, err, print_json
from earmark.cli.flags import Texts, option
from earmark.cli.printing import plural, print_refusal, print_table, say
from earmark.core.wire.claims import ClaimSpec
from earmark.core.wire.plans import Plan, Stuck

app = typer.Typer()
goals = typer.Typer(help="Work out which claims to move. Nothing is changed.", no_args_is_help=True)
app.add_typer(goals, name="plan")

_WAIT_SECONDS = 600.0
_INTERRUPTED = 128

Scope = Annotated[Texts, option("--host", "HOST", "Only these hosts. Repeatable.", None, completing.hosts)]
Keep = Annotated[Texts, option("--keep", "CLAIM", "Do not move it. Repeatable.", None, completing.claims)]
MaxMoves = Annotated[int, typer.Option(min=0, metavar="N", help="Plan no more moves than this.")]


@goals.command("drain")
@connected
def plan_drain(
    where: Where,
    hosts: flags.HostNames,
    keep: Keep = None,
    max_moves: MaxMoves = 1000,
    as_json: AsJson = False,
) -> None:
    """Empty hosts."""
    _show(where, "drain", hosts, keep, max_moves, as_json)


@goals.command("make-room", epilog="Example: earmark plan make-room --vcpu 32 --gpu 4xA100-40C")
@connected
def make_room(
    where: Where,
    vcpu: flags.Vcpu = None,
    memory: flags.Memory = None,
    disk: flags.Disk = None,
    gpu: flags.Gpus = None,
    resource: flags.Resources = None,
    spec: flags.SpecFile = None,
    group: flags.Groups = None,
    trait: flags.Traits = None,
    label: flags.Labels = None,
    count: Annotated[int, typer.Option(min=1, metavar="N", help="Make room for this many.")] = 1,
    host: Scope = None,
    keep: Keep = None,
    max_moves: MaxMoves = 1000,
    as_json: AsJson = False,
) -> None:
    """Make room for a request that fragmentation blocks."""
    claim = flags.shape_from(ClaimSpec, spec, (vcpu, memory, disk, resource), gpu, group, trait, label)
    _show(where, "make-room", host, keep, max_moves, as_json, claim=claim, count=count)


def _add_goal(goal: str, about: str) -> None:
    @goals.command(goal, help=about)
    @connected
    def command(
        where: Where,
        host: Scope = None,
        keep: Keep = None,
        max_moves: MaxMoves = 1000,
        as_json: AsJson = False,
    ) -> None:
        _show(where, goal, host, keep, max_moves, as_json)


_add_goal("consolidate", "Empty as many hosts as possible.")
_add_goal("balance", "Even out the load of the hosts.")
_add_goal("repair", "Mend broken group rules and overfull hosts.")


@app.command(
    epilog="Example: earmark drain gpu-1 --exec 'virsh migrate --live {claim} qemu+ssh://{to}/system'"
)
@connected
def drain(
    where: Where,
    hosts: flags.HostNames,
    command: Annotated[
        str | None,
        option("--exec", "COMMAND", "Migrates one VM. No shell runs it. It takes {claim}, {from} and {to}."),
    ] = None,
    keep: Keep = None,
    as_json: AsJson = False,
) -> None:
    """Cordon hosts and move their VMs away, one by one. Without --exec, only show the plan."""
    if command is None:
        _show(where, "drain", hosts, keep, 1000, as_json)
        return
    from earmark.cli.migrating import Command, Drain, Migration

    runner = Command(command)
    migrations = list[Migration]()

    def report(migration: Migration) -> None:
        migrations.append(migration)
        if not as_json:
            route = f"{migration.source} -> {migration.to}"
            say(f"{migration.claim}: {route}: {migration.outcome}. {migration.detail}".strip())
        if migration.outcome == "held":
            say(
                f"Both ends of {migration.claim} stay held. Drain again to retry, or see where it runs and "
                "give `earmark move` --confirm or --revert.",
                "yellow",
                err,
            )

    with where.open(timeout=_WAIT_SECONDS) as client, runner.interruptible():
        left = Drain(client, hosts, runner, report).run(keep or [])
    if as_json:
        print_json({"migrations": migrations, "moves": left.moves, "stuck": left.stuck})
    elif left.moves or left.stuck:
        _print(left)
    else:
        say(f"Drained {', '.join(hosts)}.", "green")
    if runner.interrupted:
        raise typer.Exit(_INTERRUPTED + runner.interrupted)
    raise typer.Exit(Exit.REFUSED if left.moves or left.stuck else Exit.DONE)


def _show(where: Where, goal: str, hosts: Texts, keep: Texts, most: int, as_json: bool, **more: Any) -> None:
    spec = {"goal": goal, "hosts": hosts or [], "keep": keep or [], "max_moves": most, **more}
    with where.open(timeout=_WAIT_SECONDS) as client:
        plan = client.plan(spec)
    if as_json:
        print_json(plan)
    else:
        _print(plan)
    if plan.stuck:
        raise typer.Exit(Exit.REFUSED)


def _print(plan: Plan) -> None:
    rows = [(m.step, m.claim, m.source, m.to, "Nova" if m.owner == "placement" else "") for m in plan.moves]
    print_table(
        ("step", "claim", "from", "to", "moved by"), rows, empty="" if plan.stuck else "Nothing to move."
    )
    if plan.room_on:
        after = f"After {plural(len(plan.moves), 'move')} there" if plan.moves else "There"
        say(f"{after} is room on {', '.join(dict.fromkeys(plan.room_on))}.", "green", err)
    print_stuck(plan.stuck)
    if not plan.complete:
        say("The plan stopped at a limit. Plan again after these moves.", "yellow", err)


def print_stuck(stuck: list[Stuck]) -> None:
    for entry in stuck:
        where = f"{entry.claim} is stuck on {entry.host}. " if entry.claim else ""
        print_refusal(where + entry.detail, entry.reasons, entry.hint)

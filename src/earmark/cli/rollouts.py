"""`earmark rollout`."""

import time
import uuid
from collections import Counter
from pathlib import Path
from typing import Annotated

import msgspec
import typer

from earmark import limits
from earmark.cli.common import AsJson, Exit, Where, connected, err, out, print_json, with_client
from earmark.cli.flags import HostNames, Texts, argument, option, read, switch
from earmark.cli.plans import INTERRUPTED, WAIT_SECONDS, Keep, RelaxLabels, print_notes, print_stuck
from earmark.cli.printing import plural, print_table, say, time_text
from earmark.cli.selecting import Hosts, Selector, chosen_hosts
from earmark.client import Client
from earmark.core.model.maintenance import UNDER_WAY
from earmark.core.wire.hosts import HostView, RolloutEntryView
from earmark.core.wire.rollouts import BlockedHost, StepSpec, WavesSpec
from earmark.errors import InvalidInput, NotFound, invalid_field
from earmark.files.amounts import seconds

app = typer.Typer(
    name="rollout", help="Empty, change and reopen hosts, a few at a time.", no_args_is_help=True
)

_COMMANDS = "Your commands. No shell runs them"
_TROUBLE = "When it goes wrong"
_NO_RESERVE = "none"
_COLUMNS = ("waiting", "draining", "updating", "checking", "done", "failed")

Name = Annotated[str, argument("NAME", "The rollout's name, such as driver-580.")]
Everything = Annotated[bool, switch("--all", "Every host of the fleet.")]
AtOnce = Annotated[
    int, typer.Option(min=1, max=limits.HOSTS_IN_WAVE, metavar="N", help="At most this many hosts in a wave.")
]
Survive = Annotated[
    str, typer.Option(metavar="SCOPE", help="Keep room for the loss of any one host, or rack, or `none`.")
]
BackWithin = Annotated[
    str,
    typer.Option(metavar="TIME", help="How long a host may be out, for the sake of its bookings."),
]


@app.command(epilog="Example: earmark rollout plan --selector rack=r1 --at-once 4")
@connected
def plan(
    where: Where,
    hosts: Hosts = None,
    selector: Selector = None,
    everything: Everything = False,
    at_once: AtOnce = 1,
    survive: Survive = "host",
    back_within: BackWithin = "1d",
    keep: Keep = None,
    relax_label: RelaxLabels = None,
    as_json: AsJson = False,
) -> None:
    """Show the waves in which hosts would be taken out. Nothing is changed."""
    spec = _waves_spec(at_once, survive, back_within, keep, relax_label)
    with where.open(timeout=WAIT_SECONDS) as client:
        spec.hosts = [host.name for host in _chosen(client, hosts, selector, everything)]
        answer = client.waves(spec)
    if as_json:
        print_json(answer)
    else:
        rows = ((at, len(wave.moves), ", ".join(wave.hosts)) for at, wave in enumerate(answer.waves, 1))
        print_table(("wave", "moves", "hosts"), rows)
        _print_blocked(answer.blocked)
        if not answer.complete:
            say("The plan stopped at a limit. A run plans each wave when its time comes.", "yellow", err)
        print_notes(answer.notes)
    raise typer.Exit(Exit.REFUSED if answer.blocked else Exit.DONE)


@app.command(
    epilog="Example: earmark rollout run driver-580 --selector rack=r1 --at-once 4 --migrate ./migrate "
    "--exec 'ssh {host} upgrade-driver' --check 'ssh {host} nvidia-smi'"
)
@connected
def run(
    where: Where,
    name: Name,
    hosts: Hosts = None,
    *,
    selector: Selector = None,
    everything: Everything = False,
    migrate: Annotated[
        str, option("--migrate", "COMMAND", "Migrates one VM. It takes {claim}, {from} and {to}.", _COMMANDS)
    ],
    update: Annotated[str, option("--exec", "COMMAND", "Changes one empty {host}.", _COMMANDS)],
    check: Annotated[
        str | None, option("--check", "COMMAND", "Succeeds if the {host} is well again.", _COMMANDS)
    ] = None,
    done_if: Annotated[
        str | None, option("--done-if", "COMMAND", "Succeeds if the {host} has the change.", _COMMANDS)
    ] = None,
    logs: Annotated[
        Path | None, option("--logs", "DIR", "Keep each host's output in a file here.", _COMMANDS)
    ] = None,
    at_once: AtOnce = 1,
    survive: Survive = "host",
    back_within: BackWithin = "1d",
    keep: Keep = None,
    relax_label: RelaxLabels = None,
    reason: Annotated[str, option("--reason", "TEXT", "Why the hosts are cordoned.")] = "",
    check_timeout: Annotated[
        float,
        typer.Option(
            min=0.1, metavar="SECONDS", help="The wait for a host to be well.", rich_help_panel=_TROUBLE
        ),
    ] = 600,
    max_failures: Annotated[
        int,
        typer.Option(
            min=0, metavar="N", help="Go on while no more hosts have failed.", rich_help_panel=_TROUBLE
        ),
    ] = 0,
    retry: Annotated[
        bool, switch("--retry", "Run --exec again where it failed or was cut off.", _TROUBLE)
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Cordon, drain, change, check and reopen each host. Run it again to resume."""
    from earmark.cli.migrating import migration_command
    from earmark.cli.programs import Programs
    from earmark.cli.rolling import Rollout
    from earmark.cli.rollout_progress import RolloutProgress
    from earmark.cli.servicing import Procedure, host_command

    def show(line: str, is_failure: bool) -> None:
        console = err if as_json else out
        say(f"{time.strftime('%H:%M:%S')} {line}", "red" if is_failure else "", console)
        console.file.flush()

    migration = migration_command("--migrate", migrate)
    procedure = Procedure(
        update=host_command("--exec", update),
        check=None if check is None else host_command("--check", check),
        done_if=None if done_if is None else host_command("--done-if", done_if),
        check_seconds=check_timeout,
        retry=retry,
        logs=_made(logs),
    )
    programs = Programs(_say_stopping)
    spec = _waves_spec(at_once, survive, back_within, keep, relax_label)
    with where.open(timeout=WAIT_SECONDS) as client, programs.interruptible():
        chosen = _enrolled(client, name, hosts, selector, everything)
        progress = RolloutProgress(client, name, reason, show)
        blocked = Rollout(client, progress, programs, procedure, migration, spec).run(chosen, max_failures)
        entries = _entries(client, name)
    if as_json:
        print_json({"rollout": name, "hosts": _listed(entries), "blocked": blocked})
    else:
        _print_blocked(blocked)
        _print_summary(name, entries)
    if all(entry.step == "done" for entry in entries.values()):
        raise typer.Exit(Exit.DONE)
    raise typer.Exit(INTERRUPTED + programs.interrupted if programs.interrupted else Exit.REFUSED)


@app.command()
@with_client
def status(client: Client, name: Name, as_json: AsJson = False) -> None:
    """Show how far each host of a rollout has come."""
    entries = _entries(client, name)
    if as_json:
        print_json({"rollout": name, "hosts": _listed(entries)})
        return
    rows = ((host, entry.step, time_text(entry.at), entry.failure) for host, entry in entries.items())
    print_table(("host", "step", "since", "failure"), rows)


@app.command("list")
@with_client
def list_rollouts(client: Client, as_json: AsJson = False) -> None:
    """List rollouts, with the number of hosts at each step."""
    counts: dict[str, Counter[str]] = {}
    for host in client.hosts():
        for name, entry in host.rollouts.items():
            counts.setdefault(name, Counter())["failed" if entry.failure else entry.step] += 1
    rollouts = [{"name": name} | {key: counts[name][key] for key in _COLUMNS} for name in sorted(counts)]
    if as_json:
        print_json({"rollouts": rollouts})
    else:
        print_table(("rollout", *_COLUMNS), [list(each.values()) for each in rollouts], empty="No rollouts.")


@app.command()
@with_client
def done(client: Client, name: Name, hosts: HostNames) -> None:
    """Say that you have finished hosts yourself, or that they are to be left out. They are reopened."""
    entries = _entries(client, name)
    for host in hosts:
        if host not in entries:
            raise NotFound(f"{host!r} is not in the rollout {name!r}.")
    runner = str(uuid.uuid4())
    for host in hosts:
        client.enrol(host, name, runner=runner)
        view = client.take_step(host, name, StepSpec(runner=runner, step="done", force=True))
        say(f"{host} is done, and is {view.state}.")


@app.command()
@with_client
def forget(client: Client, name: Name, hosts: Hosts = None, selector: Selector = None) -> None:
    """Forget a rollout, or some hosts' part in it. A host that is cordoned stays so."""
    names = list(_entries(client, name))
    if hosts or selector is not None:
        names = [host.name for host in chosen_hosts(client, hosts, selector) if name in host.rollouts]
    for host in names:
        if client.forget_rollout(host, name).state != "up":
            say(f"{host} stays out of service.", "yellow", err)
    say(f"Took {plural(len(names), 'host')} out of the rollout {name}.")


def _waves_spec(at_once: int, survive: str, back_within: str, keep: Texts, relax: Texts) -> WavesSpec:
    return WavesSpec(
        at_once=at_once,
        survive=None if survive == _NO_RESERVE else survive,
        back_within=read("--back-within", back_within, seconds),
        keep=keep or [],
        relax_labels=relax or [],
    )


def _chosen(
    client: Client, names: list[str] | None, selector: str | None, everything: bool
) -> list[HostView]:
    if bool(names) + (selector is not None) + everything != 1:
        raise InvalidInput("Choose the hosts in one way: name them, or give --selector or --all.")
    return list(client.hosts()) if everything else chosen_hosts(client, names, selector)


def _enrolled(
    client: Client, rollout: str, names: list[str] | None, selector: str | None, everything: bool
) -> list[str]:
    """The hosts to add. One that is resumed needs none, and its command may have changed their labels."""
    has_begun = next(client.hosts(rollout=rollout), None) is not None
    if has_begun and not names and not everything:
        return [] if selector is None else _native(list(client.hosts(selector=selector)))
    return _native(_chosen(client, names, selector, everything))


def _native(hosts: list[HostView]) -> list[str]:
    for host in hosts:
        if host.owner != "native":
            raise InvalidInput(f"{host.name} belongs to Nova. Use `earmark drain --migrate` for such hosts.")
    return [host.name for host in hosts]


def _made(folder: Path | None) -> Path | None:
    try:
        if folder is not None:
            folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise invalid_field("--logs", f"Cannot make {folder}: {error.strerror}.") from None
    return folder


def _entries(client: Client, rollout: str) -> dict[str, RolloutEntryView]:
    if entries := {host.name: host.rollouts[rollout] for host in client.hosts(rollout=rollout)}:
        return entries
    raise NotFound(f"No host is in a rollout {rollout!r}.")


def _listed(entries: dict[str, RolloutEntryView]) -> list[dict[str, object]]:
    return [{"name": host} | msgspec.structs.asdict(entry) for host, entry in entries.items()]


def _say_stopping() -> None:
    say("Stopping when the commands under way have ended. A second signal is passed to them.", "yellow", err)


def _print_blocked(blocked: list[BlockedHost]) -> None:
    for host in blocked:
        say(host.detail, "bold red", err)
        print_stuck(host.stuck)
    if any(host.code == "no_reserve" for host in blocked):
        say("Make room, or accept the risk with --survive none.", "yellow", err)
    if any(host.code == "booked" for host in blocked):
        say("Try again afterwards. If a host will be back in time, say so with --back-within.", "yellow", err)


def _print_summary(rollout: str, entries: dict[str, RolloutEntryView]) -> None:
    finished = sum(entry.step == "done" for entry in entries.values())
    if finished == len(entries):
        say(f"The rollout {rollout} is done on {plural(finished, 'host')}.", "green")
        return
    for host, entry in entries.items():
        if entry.failure:
            say(f"{host} failed while {entry.step}, and stays out of service.", "red")
        elif entry.step in UNDER_WAY:
            say(f"{host} was stopped while {entry.step}, and stays out of service.", "yellow")
    total = plural(len(entries), "host")
    say(f"The rollout {rollout} is done on {finished:,} of {total}. Run it again to resume.")

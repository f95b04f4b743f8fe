"""`earmark agent`: the commands that run on a host."""

import logging
import signal
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import msgspec
import typer

from earmark.cli.common import AsJson, CaFile, Exit, TokenFile, Url, Where, err, print_json
from earmark.cli.flags import option, switch
from earmark.cli.gpus import fabric_fields
from earmark.cli.printing import amounts_text, counts_text, print_fields, print_table, say
from earmark.core.model.iommu import attached_with
from earmark.core.wire.hosts import CardSpec, HostSpec, InventorySpec
from earmark.errors import InvalidInput

if TYPE_CHECKING:
    from earmark.agent.fabric import KnownLinks
    from earmark.agent.hardware import Hardware, KnownTypes
    from earmark.agent.hypervisor import Hypervisor
    from earmark.agent.settings import Settings

app = typer.Typer(help="Find a host's cards, and make the devices that are claimed.", no_args_is_help=True)

Config = Annotated[
    Path | None,
    typer.Option(
        metavar="FILE", help="The agent's settings. By default, /etc/earmark/agent.toml if it exists."
    ),
]
SysfsDir = Annotated[str | None, typer.Option(metavar="DIR", help="Read this tree in place of /sys.")]
Root = Annotated[Path, typer.Option(metavar="DIR", help="Take /etc to be below this directory.")]
HostName = Annotated[str | None, typer.Option(metavar="NAME", help="The host's name, if not its hostname.")]
_STYLES = {"ok": "", "warning": "yellow", "problem": "red"}


@app.command()
def discover(
    config: Config = None,
    sysfs: SysfsDir = None,
    capture: Annotated[
        Path | None, option("--capture", "FILE", "Replay this archive from `earmark agent capture`.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Print the host's CPUs, memory, NUMA nodes and cards. It needs no server, and changes nothing."""
    from earmark.agent import discovery

    if capture is None:
        settings = _settings(config, sysfs=sysfs)
        spec = discovery.discover(*_hardware(settings), _links(settings))
    elif sysfs is None:
        from earmark.agent.capture import read_capture, replayed

        captured = read_capture(capture)
        hardware = replayed(captured, _settings(config) if config else None, _warn)
        spec = discovery.discover(hardware, captured.known_types, captured.links)
    else:
        raise InvalidInput("Give --sysfs or --capture, and not both.")
    if as_json:
        print_json({**msgspec.to_builtins(spec), "cards": [_with_mode(card) for card in spec.cards]})
    else:
        _show(spec)


@app.command(epilog="Exits with 1 if it finds a problem. A warning alone does not change the exit code.")
def doctor(
    config: Config = None, sysfs: SysfsDir = None, root: Root = Path("/"), as_json: AsJson = False
) -> None:
    """Check the IOMMU, drivers, NVML, libvirt, the hook, AppArmor and SELinux. It changes nothing."""
    from earmark.agent.doctor import Check, examine
    from earmark.agent.hypervisor import Libvirt
    from earmark.agent.settings import DEFAULT_FILE

    settings = _settings(config, sysfs=sysfs)
    warnings: list[str] = []
    hardware, known_types = _hardware(settings, warnings.append)
    survey = hardware.survey(known_types)
    checks = list(
        examine(
            hardware.context,
            survey,
            Libvirt.installed(settings),
            root,
            config or DEFAULT_FILE,
            _links(settings),
        )
    )
    said = {check.detail for check in checks}
    checks += [Check("Discovery", "warning", warning) for warning in warnings if warning not in said]
    if as_json:
        print_json({"checks": checks})
    else:
        for check in checks:
            say(f"{check.state:<8} {check.subject:<10} {check.detail}", _STYLES[check.state])
            if check.fix:
                say(f"{'':<19} {check.fix}")
    raise typer.Exit(Exit.REFUSED if any(check.state == "problem" for check in checks) else Exit.DONE)


@app.command()
def capture(
    file: Annotated[Path, typer.Argument(help="The zip archive to write.")] = Path("earmark-capture.zip"),
    config: Config = None,
    sysfs: SysfsDir = None,
) -> None:
    """Write what discovery reads, for a bug report. It has no serial number, host name or token."""
    from earmark.agent.capture import write_capture

    settings = _settings(config, sysfs=sysfs)
    write_capture(*_hardware(settings), file, _links(settings))
    say(f"Wrote {file}. `earmark agent discover --capture {file}` replays it on any machine.")


@app.command()
def run(
    config: Config = None,
    url: Annotated[str | None, option("--url", "URL", "The server.")] = None,
    token_file: Annotated[
        str | None, option("--token-file", "FILE", "A file with this host's token.")
    ] = None,
    host: HostName = None,
    sysfs: SysfsDir = None,
) -> None:
    """Register the host, report its changes and follow its claims, until stopped."""
    from earmark.agent.environment import real_environment
    from earmark.agent.hypervisor import Libvirt
    from earmark.agent.loop import Agent

    logging.basicConfig(format="%(levelname)s %(message)s")
    logging.getLogger("earmark").setLevel(logging.INFO)
    settings = _settings(config, url=url, token_file=token_file, host=host, sysfs=sysfs)
    hypervisor = Libvirt.installed(settings)
    if hypervisor is None and settings.libvirt:
        _warn("Without libvirt-python there is no evidence. Install the extra `agent` for it.")
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    Agent(real_environment(settings, timeout=60), hypervisor).run()


@app.command()
def evidence(config: Config = None, host: HostName = None, sysfs: SysfsDir = None) -> None:
    """Print, as JSON, which domain holds which device on which card. It needs no server."""
    from earmark.agent.environment import SystemClock, boot_id
    from earmark.agent.evidence import gather

    settings = _settings(config, host=host, sysfs=sysfs)
    guests = _hypervisor(settings).guests()
    hardware, known_types = _hardware(settings)
    print_json(gather(hardware.context, hardware.survey(known_types), guests, boot_id(), SystemClock()))


@app.command()
def adopt(
    domains: Annotated[
        list[str] | None, typer.Argument(help="The domains to adopt. By default, all.")
    ] = None,
    prefix: Annotated[str, typer.Option(help="Put this before each domain's name to name its claim.")] = "",
    dry_run: Annotated[bool, switch("--dry-run", "Change nothing.")] = False,
    config: Config = None,
    url: Url = None,
    token_file: TokenFile = None,
    ca_file: CaFile = None,
    as_json: AsJson = False,
) -> None:
    """Turn the host's existing VMs into claims. It needs an administrator's token."""
    from earmark.agent import adopt as adopting

    settings = _settings(config, url=url, ca_file=ca_file)
    if settings.url is None:
        raise InvalidInput("Give the server's address, with --url or in the agent's settings.")
    with Where(None, settings.url, token_file, settings.ca_file).open() as client:
        claims, skipped = adopting.adopt(
            client,
            *_hardware(settings),
            _hypervisor(settings),
            names=domains or [],
            prefix=prefix,
            dry_run=dry_run,
        )
    if as_json:
        print_json({"claims": claims, "skipped": skipped})
    else:
        for claim in claims:
            profiles = counts_text(device.profile for device in claim.devices) or "no device"
            say(f"{'Would adopt' if dry_run else 'Adopted'} {claim.name}, with {profiles}.")
        for name, reason in skipped.items():
            say(f"Skipped {name}: {reason}", console=err)
        if not claims and not skipped:
            say("Every domain has a claim already.")
    raise typer.Exit(Exit.CONFLICT if skipped else Exit.DONE)


@app.command()
def install(config: Config = None, root: Root = Path("/")) -> None:
    """Write the systemd unit and the libvirt hook."""
    from earmark.agent import install as installing
    from earmark.agent.confinement import apparmor_advice, selinux_advice
    from earmark.agent.settings import DEFAULT_FILE
    from earmark.agent.sysfs import Sysfs

    for path in installing.install(root, config or DEFAULT_FILE):
        say(f"Wrote {path}")
    say("Now run `systemctl enable --now earmark-agent`, and restart libvirt so that it finds the hook.")
    for advice in apparmor_advice(root, Sysfs(root / "sys")):
        _warn(f"AppArmor will not let the hook start this Python. {advice}")
    if for_selinux := selinux_advice(Sysfs(root / "sys")):
        _warn(f"SELinux may keep the hook from its work. {for_selinux}")


def _settings(config: Path | None, **flags: str | None) -> "Settings":
    from earmark.agent.settings import Settings, load_settings
    from earmark.core.wire.decoding import convert

    given = {key: value for key, value in flags.items() if value is not None}
    return convert({**msgspec.to_builtins(load_settings(config)), **given}, Settings)


def _warn(warning: str) -> None:
    say(f"earmark: {warning}", console=err)


def _hardware(settings: "Settings", warn: Callable[[str], None] = _warn) -> "tuple[Hardware, KnownTypes]":
    from earmark.agent.environment import real_hardware
    from earmark.agent.state import StateFile

    hardware = real_hardware(settings, warn)
    return hardware, StateFile(Path(settings.state_dir)).peek().types


def _links(settings: "Settings") -> "KnownLinks":
    from earmark.agent.state import StateFile

    return StateFile(Path(settings.state_dir)).peek().links


def _hypervisor(settings: "Settings") -> "Hypervisor":
    from earmark.agent.hypervisor import Libvirt

    hypervisor = Libvirt.installed(settings)
    if hypervisor is None:
        raise InvalidInput("This needs libvirt-python, from the extra `agent`, and a `libvirt` address.")
    return hypervisor


def _with_mode(card: CardSpec) -> dict[str, object]:
    return {"address": card.address, "model": card.model, "mode": card.mode, **msgspec.to_builtins(card)}


def _show(spec: HostSpec) -> None:
    def totals(resources: dict[str, int | InventorySpec]) -> str:
        return amounts_text({key: n if isinstance(n, int) else n.total for key, n in resources.items()})

    nodes = {name: totals(node.resources) for name, node in spec.children.items()}
    room = ", ".join(f"{count}x{profile}" for profile, count in spec.available.items() if count)
    print_fields(
        {
            "Has": totals(spec.resources),
            "NUMA nodes": len(nodes) or 1,
            **nodes,
            "Room for": room,
            **fabric_fields(spec.fabric),
        }
    )
    say("")
    rows = (
        (
            c.address,
            c.model,
            c.mode,
            c.vfs and len(c.vfs),
            c.provider,
            " ".join(attached_with(spec.iommu_groups, c.address)),
        )
        for c in spec.cards
    )
    print_table(("card", "model", "mode", "vfs", "node", "goes with"), rows, empty="No card was found.")

"""libvirt's qemu hook: `python -m earmark.agent.hook SETTINGS OPERATION [STATE_DIR]`, with the XML on stdin.

libvirt runs `release` after every failed start, even one that failed because the device is another domain's.
So `prepare` leaves a Holder under the domain's own uuid, and `release` undoes only what that lists.
"""

import sys
from contextlib import suppress
from pathlib import Path

from earmark.agent import guest_checks, partitions
from earmark.agent.cpus import isolated_cpus
from earmark.agent.devices import LockedHost, label, named_in
from earmark.agent.drivers import DeviceError
from earmark.agent.environment import Environment, real_environment
from earmark.agent.iommu import Isolation
from earmark.agent.settings import DEFAULT_STATE_DIR, load_settings
from earmark.agent.state import AgentState, Holder, StateFile
from earmark.client import domain_xml
from earmark.client.domain_cpus import merge_guest
from earmark.client.domain_xml import Domain
from earmark.core.model import Device
from earmark.core.model.cpus import list_cpus
from earmark.core.model.iommu import attached_with, with_their_groups
from earmark.core.wire.agents import ClaimOrder, Orders
from earmark.errors import Conflict, EarmarkError, NotFound, Unavailable

_TIMEOUT_SECONDS = 10.0
# libvirt may start domains at boot before their card's functions have appeared.
_CARD_SECONDS = 60.0


class Hook:
    """Each method raises an EarmarkError to fail the operation."""

    def __init__(self, environment: Environment) -> None:
        self._environment = environment
        self._host = environment.settings.host

    def prepare(self, domain: Domain) -> None:
        if domain.claim is None:
            with self._environment.locked_state() as state:
                _check_others(state.orders, domain)
            return
        # From here on the agent cleans none of the domain's devices, even if the claim is released.
        self._hold(domain, domain.claim)
        orders, online = self._orders(domain.claim)
        claim = self._claim(orders, domain.claim)
        self._check_may_run(claim)
        devices = _end_for(orders, claim, domain)
        _check_others(orders, domain)
        self._check_guest(orders, claim, domain)
        with self._environment.locked_state() as state:
            state.orders = orders
            holder = state.holders[domain.uuid]
            holder.phase = "starting"
            holder.first = claim.state != "active"
            holder.abort = holder.first and not claim.moving
        if online:
            now = self._environment.client.start(claim.uuid)
            held = {device.uuid for device in (*now.devices, *(now.move.devices if now.move else ()))}
            if any(device.uuid not in held for device in devices):
                raise Conflict(f"The claim {claim.name} was given other devices as {domain.name} started.")
        self._make(domain, claim, devices)
        partitions.activate(self._environment, domain, devices)

    def started(self, domain: Domain) -> None:
        with self._environment.locked_state() as state:
            holder = state.holders.get(domain.uuid)
            if holder is None:
                return
            holder.phase = "running"
            holder.since = self._environment.clock.uptime()
            if not holder.first:
                return
            state.unsent[holder.claim] = "confirm"
        try:
            self._environment.client.confirm(holder.claim)
        except NotFound:
            raise Conflict(f"The claim {holder.claim} was released while {domain.name} started.") from None
        except EarmarkError as error:
            self._environment.warn(f"{error.detail} The agent will confirm the claim later.")
            return
        with self._environment.locked_state() as state:
            state.unsent.pop(holder.claim, None)
            if claim := state.claim(holder.claim):
                claim.state = "active"

    def release(self, domain: Domain) -> None:
        """A VM that ran keeps its claim and its devices: it may only have been stopped or saved."""
        with self._environment.locked_state() as state:
            holder = state.holders.pop(domain.uuid, None)
            partitions.deactivate(self._environment, state, domain)
            if holder is None or holder.phase != "starting":
                return
            if holder.abort:
                state.unsent[holder.claim] = "abort"
            host = LockedHost(self._environment, state)
            for device in holder.undo:
                # What will not go now, the agent removes or quarantines.
                with suppress(DeviceError):
                    host.remove(device)
        self._environment.send_outcome(holder.claim)

    def migrate(self, xml: str) -> str:
        """The incoming definition with this host's devices and cores. Nothing, if it has no claim."""
        uuid = domain_xml.read_domain(xml).claim
        if uuid is None:
            return ""
        orders = self._environment.client.orders(self._host)
        claim = self._claim(orders, uuid)
        devices = claim.home if claim.incoming is None else claim.incoming
        hostdevs = domain_xml.hostdevs_for(devices or (), orders.cards, orders.iommu_groups)
        tuned = merge_guest(xml, claim.guests[-1], live=True) if claim.guests else xml
        return domain_xml.merge(tuned, uuid, claim.name, hostdevs)

    def _check_guest(self, orders: Orders, claim: ClaimOrder, domain: Domain) -> None:
        isolated = isolated_cpus(self._environment.hardware.context.sysfs)
        guest_checks.check_placement(orders, claim, domain, isolated)
        for mismatch in guest_checks.mismatches(claim, domain):
            self._environment.warn(mismatch)

    def _hold(self, domain: Domain, claim: str) -> None:
        with self._environment.locked_state() as state:
            for uuid, holder in state.holders.items():
                if holder.claim == claim and uuid != domain.uuid:
                    raise Conflict(f"The claim {claim} is in use by the domain {holder.name}.")
            now = self._environment.clock.uptime()
            state.holders[domain.uuid] = Holder(
                domain.name, claim, domain.sources, now, cpus=list_cpus(domain.pinning.cpus)
            )

    def _orders(self, uuid: str) -> tuple[Orders, bool]:
        """The orders, and whether they come from the server."""
        try:
            # How the last start ended must be known before the next begins.
            self._environment.send_outcome(uuid)
            return self._environment.client.orders(self._host), True
        except Unavailable as error:
            with self._environment.locked_state() as state:
                why_not = _why_not_offline(state, uuid, self._environment.settings.offline_restart)
            if why_not:
                raise Unavailable(f"{error.detail.rstrip('.')}. {why_not}", code=error.code) from None
            return state.orders, False

    def _claim(self, orders: Orders, uuid: str) -> ClaimOrder:
        if orders.state == "down":
            raise Conflict(f"{self._host} is marked down, so its VMs may be running elsewhere.")
        for claim in orders.claims:
            if claim.uuid == uuid:
                return claim
        raise NotFound(f"{self._host} has no claim {uuid}: it expired, was released or is on another host.")

    def _check_may_run(self, claim: ClaimOrder) -> None:
        if claim.parked:
            raise Conflict(
                f"The claim {claim.name} is parked. `earmark resume --into` gives it devices again."
            )
        # The agent gives up the claim of a VM that it has seen stopped, so that VM must stay stopped.
        if claim.eviction and not claim.moving and self._environment.settings.on_eviction != "report":
            raise Conflict(f"The claim {claim.name} is being evicted. {claim.eviction.why}")

    def _make(self, domain: Domain, claim: ClaimOrder, devices: list[Device]) -> None:
        clock = self._environment.clock
        kept = claim.home or () if claim.state == "active" else ()
        deadline = clock.uptime() + min(_CARD_SECONDS, self._environment.settings.restore_seconds)
        while True:
            with self._environment.locked_state() as state:
                host = LockedHost(self._environment, state)
                if clock.uptime() >= deadline or not any(map(host.unready, devices)):
                    guest_checks.occupy_cores(state, domain)
                    _check_groups(host.survey.isolation, domain, devices)
                    for device in devices:
                        if device not in kept and not host.survey.has(device):
                            state.holders[domain.uuid].undo.append(device)
                        try:
                            host.make(claim.uuid, device, inherit=device in kept)
                        except DeviceError as error:
                            raise Conflict(f"Cannot make {label(device)}: {error}.") from None
                    return
            clock.sleep(1)


def _end_for(orders: Orders, claim: ClaimOrder, domain: Domain) -> list[Device]:
    """The end of the claim whose devices are exactly those that the domain has of it."""
    sources = with_their_groups(orders.iommu_groups, domain.sources)
    named = {device for device in claim.devices if named_in(sources, device)}
    ends = [end for end in (claim.home, claim.incoming) if end is not None]
    for end in ends:
        if set(end) == named:
            return end
    wanted = " or ".join(", ".join(map(label, end)) or "no device" for end in ends)
    raise Conflict(
        f"The domain {domain.name} does not have the devices of the claim {claim.name}, which here are "
        f"{wanted}. `earmark xml --into` merges them into a definition."
    )


def _check_groups(isolation: Isolation, domain: Domain, devices: list[Device]) -> None:
    """libvirt would take an added function from the host's driver, even if that now serves a disk."""
    for device in devices if domain.added_functions else ():
        if obstacle := isolation.obstacle(device.address):
            raise Conflict(f"{label(device)} cannot go to a VM now: {obstacle}.")


def _check_others(orders: Orders, domain: Domain) -> None:
    """An older claim may share a group with another. Each may then start, and VFIO lets in the first."""
    guest_checks.check_cores(orders, domain)
    own = [
        device.address for claim in orders.claims if claim.uuid == domain.claim for device in claim.devices
    ]
    others = set(domain.sources) - with_their_groups(orders.iommu_groups, own)
    sources = {*domain.sources, *with_their_groups(orders.iommu_groups, others)}

    def named(device: Device) -> str:
        functions = [f for f in attached_with(orders.iommu_groups, device.address) if f in others]
        return f"{functions[0]} goes with {label(device)}, which" if functions else label(device)

    for claim in orders.claims:
        for device in claim.devices if claim.uuid != domain.claim else ():
            if named_in(sources, device):
                raise Conflict(f"{named(device)} belongs to the claim {claim.name}.")
    for remnant in orders.remnants:
        if remnant.state != "foreign" and named_in(sources, remnant.device):
            raise Conflict(f"{named(remnant.device)} was released, and is {remnant.state}.")


def _why_not_offline(state: AgentState, uuid: str, allowed: bool) -> str:
    claim = state.claim(uuid)
    if claim is None or claim.state != "active" or claim.moving:
        return "This VM cannot start until the server answers."
    if not allowed:
        return "The VM may have been evacuated meanwhile, so it restarts only if offline_restart is set."
    return ""


def handle(environment: Environment, operation: str, xml: str) -> str:
    """Do one of libvirt's calls. Returns what to print."""
    hook = Hook(environment)
    if operation == "migrate":
        return hook.migrate(xml)
    if step := {"prepare": hook.prepare, "started": hook.started, "release": hook.release}.get(operation):
        step(domain_xml.read_domain(xml))
    return ""


def _run(settings_file: Path, operation: str, state_dir: Path, xml: str) -> str:
    """A domain with no claim needs only the saved state. `state_dir` is where that was at the install."""
    settings = None
    try:
        settings = load_settings(settings_file)
        return handle(real_environment(settings, timeout=_TIMEOUT_SECONDS), operation, xml)
    except Conflict:
        raise
    except (EarmarkError, OSError) as error:
        domain = domain_xml.read_domain(xml)
        if domain.claim is not None:
            raise
        if operation == "prepare" and (domain.sources or domain.pinning.cpus):
            orders = StateFile(Path(settings.state_dir) if settings else state_dir).peek().orders
            # The settings may have moved the state, and their rules can offer any PCI device.
            if settings is None and domain.sources and not orders.version:
                raise Unavailable(
                    f"{error} There is no saved state in {state_dir} either, so nothing can tell whether "
                    f"a claim holds {', '.join(domain.sources)}. Mend the settings, or remove Earmark's hook."
                ) from None
            _check_others(orders, domain)
        return ""


def main(settings_file: str, operation: str, state_dir: str = DEFAULT_STATE_DIR) -> int:
    # httpx would import its own command line, with click and rich: a third of the time that a hook takes.
    sys.modules["httpx._main"] = None  # type: ignore[assignment]
    xml = sys.stdin.buffer.read().decode()  # libvirt writes UTF-8, whatever the locale.
    try:
        printed = _run(Path(settings_file), operation, Path(state_dir), xml)
        sys.stdout.buffer.write(printed.encode())
    except (EarmarkError, OSError) as error:
        print(f"earmark: {error}", file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))

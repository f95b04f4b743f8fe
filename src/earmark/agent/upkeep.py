"""Bringing the cards into line with the orders: restore what is claimed, clean what is released."""

import uuid
from collections.abc import Container

from earmark.agent.devices import LockedHost, label, named_in
from earmark.agent.drivers import Context, DeviceError, Present
from earmark.agent.evidence import attachable
from earmark.agent.hypervisor import Guest
from earmark.agent.users import open_in_processes, unclaimed_users
from earmark.core.model import Device
from earmark.core.model.iommu import with_their_groups
from earmark.core.wire.agents import ExactDevice

# Far longer than any start takes, since a domain does not show as running until then.
_HOLDER_SECONDS = 600
_FOREIGN = uuid.UUID("6b0f0c3e-52d5-4d0b-9a54-0d0f5f1f7a11")


def forget_stale(host: LockedHost, guests: list[Guest] | None, asked_at: float) -> None:
    """Drop what a hook that was killed, or a server that forgot the host, left in the state."""
    state = host.state
    if guests is not None:
        running = {guest.domain.uuid for guest in guests if guest.running}
        for domain, holder in list(state.holders.items()):
            if domain not in running and asked_at - holder.since > _HOLDER_SECONDS:
                del state.holders[domain]
    ordered = set(_ordered(host))
    adopted = {
        d.address for c in state.orders.claims if c.state == "active" for d in c.home or () if d.address
    }
    for key, made in list(state.made.items()):
        if made.device in ordered:
            continue
        exists = host.survey.traces(made.device) or user_of(host, [], made.device)
        if not exists or made.device.address in adopted:
            del state.made[key]


def change_modes(context: Context, host: LockedHost) -> dict[str, str]:
    """Put the cards that are empty into their ordered modes. Returns, by card, why any would not go."""
    failures = {}
    orders = host.state.orders
    claimed = {device.card for claim in orders.claims for device in claim.devices}
    booked = {card.address: card.mode for card in orders.cards}
    for address, mode in orders.modes.items():
        card = host.survey.cards.get(address)
        if card is None or card.mode in ("passthrough", "vf") or host.survey.present[address]:
            continue
        # A VM that was adopted after the order needs the old mode, even while its vGPU is not there.
        if (card.mode == mode and not card.mode_pending) or (address in claimed and booked[address] != mode):
            continue
        try:
            context.gpus.set_mode(address, mode)
        except DeviceError as error:
            failures[address] = f"it cannot be put into the mode {mode}: {error}"
        host.look_again()
    return failures


def restore(host: LockedHost, leaving: Container[str]) -> dict[str, str]:
    """Make the active claims' devices, `leaving` some cards out. Returns, by uuid, why any is missing."""
    missing = {}
    for claim in host.state.orders.claims:
        for device in (claim.home or ()) if claim.state == "active" else ():
            if device.card in leaving:
                continue
            try:
                host.make(claim.uuid, device, inherit=True)
            except DeviceError as error:
                missing[device.uuid] = f"Cannot restore {label(device)} for {claim.name}: {error}."
    return missing


def clean(context: Context, host: LockedHost, guests: list[Guest] | None, device: Device) -> str | None:
    """Try once to remove a released device. Returns why it cannot be offered again yet."""
    if guests is None:
        return "libvirt cannot say whether a domain still uses it"
    if user := user_of(host, guests, device):
        return f"the domain {user} still uses it"
    plain = [address for address in host.survey.plain_functions() if address == device.address]
    for holder in open_in_processes(context.sysfs, host.survey, plain).values():
        return holder
    made = host.state.made.get(device.uuid)
    if made is not None and (absence := host.survey.absence(device)):
        return absence
    try:
        if made is not None and made.fault:
            # It could not be made. Unless that has passed, every later claim of it would fail too.
            host.make(made.claim, device)
        host.remove(device)
    except DeviceError as error:
        return str(error)
    host.state.made.pop(device.uuid, None)
    return None


def user_of(host: LockedHost, guests: list[Guest], device: Device) -> str | None:
    users = [(holder.name, holder.sources) for holder in host.state.holders.values()]
    users += [(guest.domain.name, guest.domain.sources) for guest in guests if guest.running]
    groups = host.survey.isolation.groups
    return next(
        (name for name, sources in users if named_in(with_their_groups(groups, sources), device)), None
    )


def strays(host: LockedHost, guests: list[Guest]) -> list[str]:
    """The domains that run on a claim which this host no longer has, as after an evacuation."""
    here = {None, *(claim.uuid for claim in host.state.orders.claims)}
    hooked = {
        holder.name: holder.claim for holder in host.state.holders.values() if holder.phase == "running"
    }
    running = hooked | {guest.domain.name: guest.domain.claim for guest in guests if guest.running}
    return sorted(name for name, claim in running.items() if claim not in here)


def foreign(context: Context, host: LockedHost, guests: list[Guest]) -> list[tuple[ExactDevice, str]]:
    """What takes room on the cards and is neither a claim's nor to be cleaned. With its user, if known."""
    ours = {thing for device in _ordered(host) if host.owns(device) for thing in host.survey.traces(device)}
    made = [(thing, "") for thing in host.survey.everything() if thing not in ours]
    things = attachable(context, host.survey)
    users = unclaimed_users(context, host.survey, host.state.orders, guests)
    used = [(things[address], reason) for address, reason in sorted(users.items())]
    return [(_exact(host, thing), reason) for thing, reason in (*made, *used)]


def _ordered(host: LockedHost) -> list[Device]:
    orders = host.state.orders
    released = [remnant.device for remnant in orders.remnants if remnant.state != "foreign"]
    return [*(device for claim in orders.claims for device in claim.devices), *released]


def _exact(host: LockedHost, thing: Present) -> ExactDevice:
    # A hook may have made it for a claim newer than the orders. By its uuid, the server will know.
    known = (key for key, made in host.state.made.items() if thing.fulfils(made.device))
    place = f"{thing.card} {thing.address} {thing.start}"
    return ExactDevice(
        profile=thing.profile or "unknown",
        card=thing.card,
        address=thing.address,
        start=thing.start,
        uuid=thing.uuid or next(known, None) or str(uuid.uuid5(_FOREIGN, place)),
    )

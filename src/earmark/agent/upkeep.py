"""Bringing the cards into line with the orders: restore what is claimed, clean what is released."""

import uuid

from earmark.agent.devices import Workbench, label, named_in
from earmark.agent.drivers import DeviceError, Present
from earmark.agent.hypervisor import Guest
from earmark.core.model import Device
from earmark.core.wire.agents import ExactDevice

# Far longer than any start takes, since a domain does not show as running until then.
_HOLDER_SECONDS = 600
_FOREIGN = uuid.UUID("6b0f0c3e-52d5-4d0b-9a54-0d0f5f1f7a11")


def forget_stale(bench: Workbench, guests: list[Guest] | None, asked_at: float) -> None:
    """Drop what a hook that was killed, or a server that forgot the host, left in the book."""
    book = bench.book
    if guests is not None:
        running = {guest.domain.uuid for guest in guests if guest.running}
        for domain, holder in list(book.holders.items()):
            if domain not in running and asked_at - holder.since > _HOLDER_SECONDS:
                del book.holders[domain]
    booked = set(_booked(bench))
    adopted = {
        d.address for c in book.orders.claims if c.state == "active" for d in c.home or () if d.address
    }
    for key, made in list(book.made.items()):
        if made.device in booked:
            continue
        exists = bench.survey.traces(made.device) or user_of(bench, [], made.device)
        if not exists or made.device.address in adopted:
            del book.made[key]


def restore(bench: Workbench) -> dict[str, str]:
    """Make the devices of the active claims. Returns, by uuid, why any is still missing."""
    missing = {}
    for claim in bench.book.orders.claims:
        for device in (claim.home or ()) if claim.state == "active" else ():
            try:
                bench.make(claim.uuid, device, inherit=True)
            except DeviceError as error:
                missing[device.uuid] = f"Cannot restore {label(device)} for {claim.name}: {error}."
    return missing


def clean(bench: Workbench, guests: list[Guest] | None, device: Device) -> str | None:
    """Try once to remove a released device. Returns why it cannot be offered again yet."""
    if guests is None:
        return "libvirt cannot say whether a domain still uses it"
    if user := user_of(bench, guests, device):
        return f"the domain {user} still uses it"
    made = bench.book.made.get(device.uuid)
    if made is not None and (absence := bench.survey.absence(device)):
        return absence
    try:
        if made is not None and made.fault:
            # It could not be made. Unless that has passed, every later claim of it would fail too.
            bench.make(made.claim, device)
        bench.remove(device)
    except DeviceError as error:
        return str(error)
    bench.book.made.pop(device.uuid, None)
    return None


def user_of(bench: Workbench, guests: list[Guest], device: Device) -> str | None:
    users = [(holder.name, holder.sources) for holder in bench.book.holders.values()]
    users += [(guest.domain.name, guest.domain.sources) for guest in guests if guest.running]
    return next((name for name, sources in users if named_in(sources, device)), None)


def strays(bench: Workbench, guests: list[Guest]) -> list[str]:
    """The domains that run on a claim which this host no longer has, as after an evacuation."""
    here = {None, *(claim.uuid for claim in bench.book.orders.claims)}
    hooked = {
        holder.name: holder.claim for holder in bench.book.holders.values() if holder.phase == "running"
    }
    running = hooked | {guest.domain.name: guest.domain.claim for guest in guests if guest.running}
    return sorted(name for name, claim in running.items() if claim not in here)


def foreign(bench: Workbench, guests: list[Guest], things: dict[str, Present]) -> list[ExactDevice]:
    """What takes room on the cards, and is neither a claim's nor waiting to be cleaned."""
    # A plain function is taken once a domain names it, unless that is a stopped VM whose claim has gone.
    named = {s for domain, running in guests if running or domain.claim is None for s in domain.sources}
    booked = _booked(bench)
    ours = {thing for device in booked if bench.owns(device) for thing in bench.survey.traces(device)}
    present = set(bench.survey.everything())
    addresses = {device.address for device in booked}
    taken = [thing for thing in bench.survey.everything() if thing not in ours]
    taken += [t for s, t in things.items() if s in named and t not in present and s not in addresses]
    return [_exact(bench, thing) for thing in taken]


def _booked(bench: Workbench) -> list[Device]:
    orders = bench.book.orders
    released = [remnant.device for remnant in orders.remnants if remnant.state != "foreign"]
    return [*(device for claim in orders.claims for device in claim.devices), *released]


def _exact(bench: Workbench, thing: Present) -> ExactDevice:
    # A hook may have made it for a claim newer than the orders. By its uuid, the server will know.
    known = (key for key, made in bench.book.made.items() if thing.fulfils(made.device))
    place = f"{thing.card} {thing.address} {thing.start}"
    return ExactDevice(
        profile=thing.profile or "unknown",
        card=thing.card,
        address=thing.address,
        start=thing.start,
        uuid=thing.uuid or next(known, None) or str(uuid.uuid5(_FOREIGN, place)),
    )

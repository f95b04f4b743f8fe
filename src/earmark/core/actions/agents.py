"""What agents are told, what their reports change, and hosts that fall silent."""

import hashlib
from collections import Counter
from collections.abc import Iterable, Iterator

import msgspec
from msgspec.structs import asdict, replace

from earmark import limits
from earmark.core.actions.cards import confirm_modes, note_health
from earmark.core.actions.guests import guest_view
from earmark.core.actions.hosts import put_host
from earmark.core.actions.turn import Turn
from earmark.core.cards.bound import BoundHost
from earmark.core.model import (
    Agent,
    Binding,
    BoundCard,
    Claim,
    Device,
    Evidence,
    Fleet,
    Holding,
    Host,
    Remnant,
    SeenDevice,
)
from earmark.core.model.cpus import list_cpus, read_cpus
from earmark.core.model.node_use import counted_pages, dedicated_cpus, listed_pages
from earmark.core.model.topology import PageCount
from earmark.core.wire.agents import ClaimOrder, Notice, Orders, Report
from earmark.core.wire.hosts import CardSpec, HostSpec
from earmark.errors import InvalidInput, TooLarge, invalid_field


def orders_for(fleet: Fleet, name: str) -> Orders:
    host = fleet.host_named(name)
    orders = Orders() if host is None else _orders(fleet, host)
    # The agent reports again at each new version. So whatever a report would correct goes into it.
    bound = BoundHost(fleet, host) if host else None
    idle = [bound.idle(*key) for key in bound.bindings] if bound else []
    state = (orders, host and host.record.cards, name in fleet.evidence, idle)
    orders.version = hashlib.blake2b(msgspec.json.encode(state), digest_size=12).hexdigest()
    return orders


def _orders(fleet: Fleet, host: Host) -> Orders:
    if not host.record.native:
        return Orders(owner="placement", state=host.record.state)

    def here(end: Holding) -> list[Device] | None:
        return list(end.devices) if end.host == host.uuid else None

    claims = [
        ClaimOrder(
            uuid=claim.uuid,
            name=claim.label,
            state=claim.state,
            moving=claim.move is not None,
            home=here(claim.holding),
            incoming=here(claim.move.holding) if claim.move else None,
            guests=[guest_view(host, end) for end in claim.ends if end.host == host.uuid],
            parked=claim.parked is not None,
            eviction=_notice_of(claim),
        )
        for claim in sorted(fleet.claims_on(host.uuid), key=lambda claim: claim.uuid)
        if claim.native
    ]
    cards = [
        CardSpec(address=c.address, model=c.model, mode=c.mode, attach=c.attach) for c in host.record.cards
    ]
    orders = Orders(owner="native", state=host.record.state, cards=cards, claims=claims)
    orders.dedicated_cpus = list_cpus(dedicated_cpus(host.record.topology)) if host.record.topology else ""
    orders.iommu_groups = host.record.iommu_groups
    orders.modes = {card.address: card.status.ordered for card in host.cards if card.status.ordered}
    if agent := host.agent:
        orders.boot_id = agent.boot_id
        orders.silent = agent.silent
        orders.reconciling = agent.reconciling
        orders.remnants = list(agent.remnants)
        orders.busy_cpus = agent.busy_cpus
        orders.busy_pages = agent.busy_pages
    return orders


def _notice_of(claim: Claim) -> Notice | None:
    eviction = claim.eviction
    return None if eviction is None else Notice(why=eviction.why, deadline=eviction.deadline)


def take_report(turn: Turn, name: str, report: Report) -> None:
    """A report that says nothing new changes no record, and one that was overtaken is dropped."""
    fleet = turn.fleet
    host = turn.fleet.host_named(name)
    old = host.agent if host else None
    if old is not None and old.boot_id == report.boot_id and report.sequence <= old.sequence:
        return
    in_doubt = old is None or old.reconciling or old.boot_id != report.boot_id
    changing = host is not None and any(card.status.changing for card in host.cards)
    outdated = (in_doubt or changing) and report.version != orders_for(fleet, name).version
    mark = fleet.mark()
    evidence = report.evidence
    if evidence is not None and (report.hardware is not None or (host is not None and host.record.native)):
        evidence = replace(evidence, cards=())  # The host's own record has them.
    _store_evidence(fleet, name, evidence)
    if host is not None and not host.record.native:
        _count_made(fleet, host, report.evidence)
        note_health(turn, host.uuid, report)
        return
    if report.hardware is not None:
        if host is not None:
            # First for the cards that are known, as one that has failed stays though the report lacks it.
            note_health(turn, host.uuid, report)
        hardware = _keeping_what_operators_set(report.hardware, host)
        host = put_host(turn, name, hardware, unread=report.unavailable)
        confirm_modes(fleet, host, outdated=outdated)
    if host is not None:
        note_health(turn, host.uuid, report)
    # An agent that only gives evidence says nothing of hardware, and never becomes the host's agent.
    if host is None or (report.hardware is None and not report.waiting):
        return
    reconciling = bool(report.waiting) or host.record.state == "down" or (in_doubt and outdated)
    remnants = (*_released(old, report), *_foreign(fleet, host, report))
    agent = Agent(host.uuid, report.boot_id, False, reconciling, remnants, report.sequence, report.waiting)
    agent = replace(agent, busy_cpus=_busy_cpus(old, report), busy_pages=_busy_pages(old, report))
    if old is None or fleet.mark() > mark or replace(agent, sequence=old.sequence) != old:
        fleet.put(agent)


def go_silent(turn: Turn, hosts: Iterable[str]) -> None:
    """The hosts with these names take nothing new. Their claims stay."""
    for host in map(turn.fleet.host_named, hosts):
        if host is not None and host.agent is not None:
            turn.fleet.put(replace(host.agent, silent=True))


def _keeping_what_operators_set(hardware: HostSpec, host: Host | None) -> HostSpec:
    hardware = replace(hardware, labels=None, state=None)
    if host is None:
        return hardware
    return replace(
        hardware, traits=hardware.traits or list(host.root.traits), aggregates=list(host.root.aggregates)
    )


def _busy_cpus(agent: Agent | None, report: Report) -> str:
    """A core that was released after the agent looked is in neither of its lists, and stays busy."""
    try:
        earlier = read_cpus(agent.busy_cpus) if agent else 0
        return list_cpus(earlier & ~read_cpus(report.idle_cpus) | read_cpus(report.busy_cpus))
    except ValueError as error:
        raise InvalidInput(f"busy_cpus or idle_cpus: {error}", field="busy_cpus") from None


def _busy_pages(agent: Agent | None, report: Report) -> tuple[PageCount, ...]:
    """Those that were released after the agent looked stay busy too."""
    unchecked = counted_pages(agent.busy_pages if agent else ()) - counted_pages(report.checked_pages)
    return listed_pages(unchecked + counted_pages(report.busy_pages))


def _released(agent: Agent | None, report: Report) -> Iterator[Remnant]:
    cleaned = set(report.cleaned)
    for remnant in agent.remnants if agent else ():
        uuid = remnant.device.uuid
        if remnant.state == "foreign" or uuid in cleaned:
            continue
        if uuid in report.quarantined:
            yield replace(remnant, state="quarantined", reason=report.quarantined[uuid])
        else:
            yield replace(remnant, reason=report.cleaning.get(uuid, remnant.reason))


def _foreign(fleet: Fleet, host: Host, report: Report) -> Iterator[Remnant]:
    """The agent's orders may be older than the claim that one of these was made for."""
    booked = {device.uuid for device in fleet.devices_on(host.uuid)}
    booked |= {remnant.device.uuid for remnant in _released(host.agent, report)}
    for found in report.foreign:
        if found.uuid not in booked:
            yield Remnant(Device(**asdict(found)), "foreign", reason=report.foreign_users.get(found.uuid, ""))


def _store_evidence(fleet: Fleet, name: str, evidence: Evidence | None) -> None:
    old = fleet.evidence.get(name)
    if evidence is None:
        # Stored evidence is taken to hold until it is replaced, which the agent can no longer promise.
        if old is not None:
            fleet.remove(old)
        return
    if evidence.host != name:
        raise invalid_field("evidence.host", f"Expected {name!r}.")
    if len(msgspec.json.encode(evidence)) > limits.EVIDENCE_BYTES:
        raise TooLarge(f"evidence: It is over the limit of {limits.EVIDENCE_BYTES} bytes.", field="evidence")
    if old is not None and old.boot_id == evidence.boot_id:
        same = replace(evidence, sequence=old.sequence, taken_at=old.taken_at) == old
        if same or evidence.sequence < old.sequence:
            return
    fleet.put(evidence)


def _count_made(fleet: Fleet, host: Host, reported: Evidence | None) -> None:
    """Nova leaves its mdevs behind. Only evidence can tell how many there really are."""
    if host.bound is None or reported is None:
        return
    evidence = fleet.evidence[host.name]
    used = BoundHost(fleet, host).used
    devices = {*evidence.idle, *(device for domain in evidence.domains for device in domain.devices)}
    cards = []
    for bound in host.bound.cards:
        seen = Counter(_binding_of(bound, device) for device in devices if device.card == bound.card.address)
        # An allocation comes before its mdev. A device of no known binding could be that of any.
        bindings = tuple(
            replace(binding, made=max(seen[binding], used(binding), binding.made if seen[None] else 0))
            for binding in bound.bindings
        )
        cards.append(replace(bound, bindings=bindings))
    fleet.put(replace(host.bound, cards=tuple(cards)))


def _binding_of(bound: BoundCard, device: SeenDevice) -> Binding | None:
    """Nova names a provider after the function that it stands for: HOST_pci_0000_41_00_4."""
    bindings = [binding for binding in bound.bindings if binding.profile == device.profile]
    suffix = (device.address or bound.card.address).replace(":", "_").replace(".", "_")
    named = (b for b in bindings if b.provider.replace(":", "_").replace(".", "_").lower().endswith(suffix))
    return next(named, bindings[0] if len(bindings) == 1 else None)

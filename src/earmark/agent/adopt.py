"""Turning the VMs that a host already has into claims."""

import uuid
from typing import NamedTuple

from earmark.agent.drivers import Context
from earmark.agent.drivers.pci import is_gpu
from earmark.agent.evidence import attachable
from earmark.agent.hardware import Hardware, KnownTypes, Survey
from earmark.agent.hypervisor import Guest, Hypervisor
from earmark.agent.sysfs import PCI
from earmark.agent.users import why_unclear
from earmark.client import Client, domain_xml
from earmark.core.wire.agents import Adoptee, ExactDevice
from earmark.core.wire.claims import ClaimView
from earmark.errors import Conflict, InvalidInput, NotFound


class Adoption(NamedTuple):
    """`skipped` gives the reason, by domain name."""

    claims: list[ClaimView]
    skipped: dict[str, str]


def adopt(
    client: Client,
    hardware: Hardware,
    known_types: KnownTypes,
    hypervisor: Hypervisor,
    *,
    names: list[str],
    prefix: str = "",
    dry_run: bool = False,
) -> Adoption:
    """Claim what each domain has, under its name, and write the claim into its metadata."""
    host = hardware.context.settings.host
    guests = hypervisor.guests()
    for name in set(names) - {guest.domain.name for guest in guests}:
        raise NotFound(f"libvirt has no domain named {name!r}.")
    orders = client.orders(host)
    if orders.owner != "native":
        advice = "Start its agent first." if orders.owner is None else "OpenStack owns it."
        raise Conflict(f"{host} is not a native host. {advice}")
    survey = hardware.survey(known_types)
    claimed = {claim.uuid for claim in orders.claims}
    adoption = Adoption([], {})
    # Where two definitions name one device, it goes to the domain that runs.
    for guest in sorted(guests, key=lambda guest: not guest.running):
        if guest.domain.claim in claimed or (names and guest.domain.name not in names):
            continue
        try:
            _check_unclaimed(client, guest)
            adoptee = _adoptee(hardware.context, survey, guest, prefix)
            [claim] = client.adopt(host, [adoptee], dry_run=dry_run)
        except (Conflict, InvalidInput) as error:
            adoption.skipped[guest.domain.name] = error.detail
            continue
        adoption.claims.append(claim)
        if not dry_run:
            hostdevs = domain_xml.hostdevs_for(claim.devices, orders.cards, orders.iommu_groups)
            hypervisor.mark(guest, domain_xml.claim_element(claim.uuid, claim.name, hostdevs))
    return adoption


def _check_unclaimed(client: Client, guest: Guest) -> None:
    """A definition that an evacuation left behind must not become a second claim for the same VM."""
    if guest.domain.claim is not None:
        try:
            claim = client.get_claim(guest.domain.claim)
        except NotFound:
            return
        raise Conflict(f"Its claim {claim.name} is on {claim.host}.")


def _check_never_offered(context: Context, address: str) -> None:
    """A claim may leave out a function such as a NIC's, but not one of a card that may yet be offered."""
    if not context.sysfs.exists(f"{PCI}/{address}"):
        raise Conflict(f"Its device {address} does not exist now.")
    card = context.sysfs.link(f"{PCI}/{address}/physfn") or address
    rule = context.settings.rule_for(card, context.pci_id(card))
    if not rule.ignore and (is_gpu(context.sysfs, card) or rule.mode in ("passthrough", "vf")):
        raise Conflict(
            f"The agent did not discover its device {address}. See `earmark agent discover`, "
            f"or give card {card} a rule with `mode` or `ignore`."
        )


def _adoptee(context: Context, survey: Survey, guest: Guest, prefix: str) -> Adoptee:
    """It gets the devices that it runs with, and those that it will have at its next start."""
    definitions = (guest.domain, guest.next_start)
    for domain in (domain for domain in definitions if domain.unclear):
        raise Conflict(f"Its devices are not known, as {why_unclear(domain)}. Use a <hostdev> instead.")
    if guest.stored and (passing := set(guest.domain.sources) - set(guest.stored.sources)):
        context.warn(
            f"{guest.domain.name} runs with {', '.join(sorted(passing))}, which its saved definition lacks. "
            "`earmark xml --into` adds the claim's devices to that, as its next start needs."
        )
    things = attachable(context, survey)
    functions = {vf for card in survey.cards.values() for vf in card.vfs or ()}
    sources = (survey.isolation.offered_for(source) for domain in definitions for source in domain.sources)
    devices = []
    for source in dict.fromkeys(sources):
        thing = things.get(source)
        if thing is None and ":" in source and source not in functions:
            _check_never_offered(context, source)
            continue
        if thing is None or thing.profile is None:
            raise Conflict(f"Its device {source} does not exist now, or is of an unknown type.")
        devices.append(
            ExactDevice(
                profile=thing.profile,
                card=thing.card,
                uuid=thing.uuid or str(uuid.uuid4()),
                address=thing.address,
                start=thing.start,
            )
        )
    resources = {"VCPU": guest.domain.vcpus, "MEMORY_MB": guest.domain.memory_mb}
    return Adoptee(
        name=prefix + guest.domain.name, domain=guest.domain.uuid, resources=resources, devices=devices
    )

"""Which domain holds which device, from libvirt's definitions and a survey of the cards."""

from earmark.agent.cards import card_specs, model_of
from earmark.agent.drivers import Context, Present
from earmark.agent.environment import Clock
from earmark.agent.hardware import Survey
from earmark.agent.hypervisor import Guest
from earmark.agent.skipped import on_skipped_cards
from earmark.agent.sysfs import PCI
from earmark.core.model import Evidence, SeenDevice, SeenDomain
from earmark.core.wire.geometry import card_of


def attachable(context: Context, survey: Survey) -> dict[str, Present]:
    """All that a domain could name on the cards, by its UUID or PCI address."""
    things = {}
    for card in survey.cards.values():
        if card.mode == "passthrough":
            things[card.address] = Present(
                kind="card", card=card.address, address=card.address, profile=model_of(context, card)
            )
        elif card.mode == "vf":
            profile = f"{model_of(context, card)}-VF"
            things |= {
                vf: Present(kind="vf", card=card.address, address=vf, profile=profile)
                for vf in card.vfs or ()
            }
    return things | _by_source(survey.everything())


def gather(context: Context, survey: Survey, guests: list[Guest], boot_id: str, clock: Clock) -> Evidence:
    """Raises Unavailable."""
    skipped = _by_source(on_skipped_cards(context.sysfs, survey.cards))
    things = attachable(context, survey) | skipped
    domains = tuple(
        SeenDomain(
            domain.uuid,
            domain.name,
            running,
            domain.claim,
            tuple(_seen(things[s]) if s in things else _unsurveyed(context, s) for s in domain.sources),
            domain.pinning.vcpus,
            domain.memory_mb,
        )
        for domain, running, *_ in guests
    )
    named = {source for guest in guests for source in guest.domain.sources}
    existing = _by_source(survey.everything()) | skipped
    idle = tuple(_seen(thing) for source, thing in existing.items() if source not in named)
    # Taken from the clock, so that the agent and the command need share no counter.
    sequence = int(clock.uptime() * 1_000_000)
    cards = tuple(card_of(spec, "cards") for spec in card_specs(context, survey))
    return Evidence(context.settings.host, boot_id, sequence, clock.wall(), domains, idle, cards)


def _by_source(things: list[Present]) -> dict[str, Present]:
    return {source: thing for thing in things if (source := thing.uuid or thing.address)}


def _seen(thing: Present) -> SeenDevice:
    return SeenDevice(thing.kind, thing.uuid, thing.card, thing.address, thing.profile, thing.type)


def _unsurveyed(context: Context, source: str) -> SeenDevice:
    """A device of no card that is offered, such as a NIC's function, or one that does not exist."""
    if ":" not in source:
        return SeenDevice("mdev", uuid=source)
    if card := context.sysfs.link(f"{PCI}/{source}/physfn"):
        return SeenDevice("vf", card=card, address=source)
    return SeenDevice(
        "card", card=source if context.sysfs.exists(f"{PCI}/{source}") else None, address=source
    )

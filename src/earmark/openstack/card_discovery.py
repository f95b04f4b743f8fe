"""Which of Nova's providers share a card, from the providers' names and the host's evidence."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from earmark.api.service.views import layout_spec
from earmark.core.cards.states import card_geometry
from earmark.core.findings.addresses import address_in
from earmark.core.model import Card, CardModel, Evidence, SeenDevice
from earmark.core.wire.bound import BindingSpec, BoundCardSpec
from earmark.core.wire.hosts import ChildSpec, HostView


class MdevParent(NamedTuple):
    """A provider that Nova has made for a card or a VF. `kind` is its class, and then its traits."""

    name: str
    address: str
    kind: tuple[str, ...]

    @property
    def resource(self) -> str:
        return self.kind[0]


class Discovery(NamedTuple):
    """While there are `doubts`, `cards` is not the whole host, and should not be declared."""

    cards: list[BoundCardSpec]
    doubts: list[str]


class Hints(NamedTuple):
    """The operator's word on profiles: for providers with a class or trait, and for any card that has it."""

    by_key: Mapping[str, str]
    general: list[str]


def mdev_parents(children: Mapping[str, ChildSpec]) -> Iterator[MdevParent]:
    """Nova names these as libvirt does, and its other PCI providers otherwise."""
    for name, child in children.items():
        if "_pci_" in name and (address := address_in(name)):
            yield from (MdevParent(name, address, (resource, *child.traits)) for resource in child.resources)
        yield from mdev_parents(child.children)


def discover(host: HostView, evidence: Evidence, hints: Hints, models: Mapping[str, CardModel]) -> Discovery:
    if not evidence.cards:
        return Discovery([], ["Its evidence lists no cards. Upgrade its agent, or check the GPU's driver."])
    parents = list(mdev_parents(host.children))
    mdevs = [device for domain in evidence.domains for device in domain.devices] + list(evidence.idle)
    known = {address for card in evidence.cards for address in (card.address, *(card.vfs or ()))}
    found = Discovery(
        [], [f"No card or VF is at {p.address} ({p.name})." for p in parents if p.address not in known]
    )
    for card in evidence.cards:
        own = [parent for parent in parents if parent.address in (card.address, *(card.vfs or ()))]
        seen = [mdev for mdev in mdevs if mdev.kind == "mdev" and mdev.card == card.address and mdev.profile]
        offered = set(card_geometry(card, models).cuts)
        bindings = []
        for parent in own:
            made = _made_on(parent, seen)
            profile = _profile(parent, made, own, seen, hints, offered)
            if profile is None:
                found.doubts.append(
                    f"Nothing shows which profile Nova makes on {parent.name}, a {card.model}. "
                    "Name it with --profile."
                )
                break
            bindings.append(
                BindingSpec(name=parent.name, profile=profile, resource=parent.resource, made=len(made))
            )
        if bindings:
            found.cards.append(_declared(card, bindings + _absent_vfs(host.name, card, own, bindings)))
    return found


def _made_on(parent: MdevParent, seen: list[SeenDevice]) -> list[SeenDevice]:
    return [mdev for mdev in seen if (mdev.address or mdev.card) == parent.address]


def _profile(
    parent: MdevParent,
    made: list[SeenDevice],
    on_card: list[MdevParent],
    seen: list[SeenDevice],
    hints: Hints,
    offered: set[str],
) -> str | None:
    """The first source that says anything decides, and must name exactly one profile."""
    alike = [mdev for other in on_card if other.kind == parent.kind for mdev in _made_on(other, seen)]
    sources: list[set[str | None]] = [
        {mdev.profile for mdev in made},
        {hints.by_key[key] for key in parent.kind if key in hints.by_key},
        set(offered.intersection(hints.general)),
        {mdev.profile for mdev in alike},
    ]
    profiles = next(filter(None, sources), set())
    return profiles.pop() if len(profiles) == 1 else None


def _absent_vfs(
    host: str, card: Card, own: list[MdevParent], bindings: list[BindingSpec]
) -> list[BindingSpec]:
    """Nova removes the providers of a full card's free VFs, and makes them again later."""
    if len({(binding.profile, binding.resource) for binding in bindings}) > 1:
        return []
    present = {parent.address for parent in own}
    names = (
        f"{host}_pci_{vf.replace(':', '_').replace('.', '_')}" for vf in card.vfs or () if vf not in present
    )
    return [
        BindingSpec(name=name, profile=bindings[0].profile, resource=bindings[0].resource) for name in names
    ]


def _declared(card: Card, bindings: list[BindingSpec]) -> BoundCardSpec:
    return BoundCardSpec(
        address=card.address,
        model=card.model,
        mode=card.mode,
        caps=dict(card.caps),
        lock=card.lock,
        layout=layout_spec(card.layout) if card.layout else None,
        providers=bindings,
    )

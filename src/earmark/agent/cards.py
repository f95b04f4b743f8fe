"""A card as the server is told of it. Its geometry comes from NVML, else the catalogue, else sysfs."""

from collections.abc import Mapping
from fnmatch import fnmatchcase

import msgspec

from earmark.agent.drivers import Context, DeviceType, FoundCard, Present
from earmark.agent.hardware import Survey
from earmark.core.cards.names import NvidiaName
from earmark.core.catalogue import board_of, boards, built_in_models
from earmark.core.model import Lock
from earmark.core.wire.catalogue import LayoutSpec, ProfileSpec
from earmark.core.wire.decoding import convert
from earmark.core.wire.hosts import CardSpec
from earmark.errors import InvalidInput

# NVIDIA's limit, however many more would fit in the card's memory.
_MOST_VGPUS = 32


def card_specs(context: Context, survey: Survey) -> list[CardSpec]:
    specs = []
    for address, card in sorted((survey.cards | survey.unavailable).items()):
        try:
            spec = _spec(context, card, survey.present.get(address, []))
            # One odd name in sysfs must not have the server refuse the whole host.
            specs.append(convert(msgspec.to_builtins(spec), CardSpec))
        except InvalidInput as error:
            context.warn(f"Skipping card {address}: {error.detail}")
    return specs


def model_of(context: Context, card: FoundCard) -> str:
    if chosen := context.settings.rule_for(card.address, card.pci_id).model:
        return chosen
    prefix = card.model or next((name.board for name in map(NvidiaName.of, card.types) if name), None)
    if prefix is not None:
        board = board_of(card.pci_id, prefix)
        return board.name if board else prefix
    for known in card.types.values():
        # An mdev type is its driver's name, a dash and more.
        return known.id.partition("-")[0]
    # It lists no type: it is passed through, or is full under vendor VFIO.
    board = board_of(card.pci_id)
    if board is None:
        return (card.pci_id or "PCI").replace(":", "-")
    return (board.like or board.name) if card.mode in ("passthrough", "vf") else board.name


def _spec(context: Context, card: FoundCard, present: list[Present]) -> CardSpec:
    rule = context.settings.rule_for(card.address, card.pci_id)
    spec = CardSpec(
        address=card.address,
        model=model_of(context, card),
        mode=card.mode,
        vfs=None if card.vfs is None else list(card.vfs),
        attach=None if card.attach == "mdev" else card.attach,
    )
    model = built_in_models().get(spec.model)
    sized = bool(card.types) and all(known.size for known in card.types.values())
    if card.mode in ("passthrough", "vf"):
        listed = offered = [spec.model if card.mode == "passthrough" else f"{spec.model}-VF"]
    elif rule.model and model is None:
        # The operator's own model, which only the server knows.
        listed = offered = list(card.types)
    else:
        if model is not None and card.mode in model.layouts and not sized:
            listed = [profile.name for profile in model.layouts[card.mode].profiles]
        else:
            spec.layout = _sized_layout(card) if sized else _cautious_layout(card.types)
            listed = list(spec.layout.profiles)
        offered = _offered(card, listed, present)
        if not offered and not card.unavailable:
            context.warn(f"Card {card.address} has no type that can be made. If MIG is on, NVML is needed.")
        spec.lock = card.lock or _shown_lock(card, offered, present)
    if rule.profiles is not None:
        offered = [name for name in offered if any(fnmatchcase(name, wanted) for wanted in rule.profiles)]
    if card.unavailable:
        offered = []
    late = boards()[spec.model].late if model is not None and spec.layout is None else []
    spec.profiles = None if offered == listed and set(late).isdisjoint(offered) else offered
    spec.caps = {name: cap for name, cap in (rule.caps or {}).items() if name in listed}
    spec.lock = rule.lock or spec.lock
    return spec


def _offered(card: FoundCard, listed: list[str], present: list[Present]) -> list[str]:
    if not present and card.creatable is not None:
        return [name for name in listed if name in card.creatable]
    # A full card under vendor VFIO names no type, and has no room for any.
    return [name for name in listed if name in card.types or not card.types]


def _shown_lock(card: FoundCard, offered: list[str], present: list[Present]) -> Lock | None:
    """`profile`, if the card has room for more of the type that it holds and for no other of that size."""
    held = {thing.profile for thing in present}
    if card.mode != "equal" or card.creatable is None or len(held) != 1 or not held <= set(card.creatable):
        return None
    sizes = {profile: name.gib for profile in offered if (name := NvidiaName.of(profile))}
    size = sizes.get(held.pop() or "")
    barred = any(gib == size and profile not in card.creatable for profile, gib in sizes.items())
    return "profile" if barred else None


def _sized_layout(card: FoundCard) -> LayoutSpec:
    """Geometry as the driver states it. Types with no starts draw on one pool."""
    pooled = not all(known.starts for known in card.types.values())
    profiles = {}
    slots = 1
    for name, known in card.types.items():
        size = known.size or 1
        starts = None if pooled else sorted(known.starts or ())
        profiles[name] = ProfileSpec(
            size=size,
            starts=starts,
            max=known.most or None,
            shares=known.shares,
            most_in_vm=known.most_in_vm,
            alone=known.alone,
        )
        slots = max(slots, starts[-1] + size if starts else size * (known.most or 1))
    return LayoutSpec(slots=slots, profiles=profiles, pooled=pooled)


def _cautious_layout(types: Mapping[str, DeviceType]) -> LayoutSpec:
    """With nothing known of how types share the card, it holds one type at a time."""
    names = {profile: NvidiaName.of(profile) for profile in types}
    memory = max((name.gib for name in names.values() if name), default=0)
    profiles = {}
    for profile, known in types.items():
        name = names[profile]
        most = known.most
        if most is None:
            most = min(memory // name.gib, _MOST_VGPUS) if name and name.gib else 1
        if most and not (name and name.slices):
            profiles[profile] = ProfileSpec(size=1, max=most)
    if not profiles:
        raise InvalidInput("the catalogue lacks it, and it shows no type with room.")
    slots = max(profile.max or 1 for profile in profiles.values())
    return LayoutSpec(slots=slots, profiles=profiles, lock="profile", pooled=True)

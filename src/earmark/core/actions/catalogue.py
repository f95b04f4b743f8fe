"""Card models, and the cards that use them."""

from collections.abc import Mapping

from earmark.core.actions.turn import Turn
from earmark.core.cards.states import layout_of
from earmark.core.catalogue import built_in_models
from earmark.core.model import Card, CardModel, Fleet
from earmark.core.model.interning import shared_card
from earmark.core.wire.catalogue import ModelSpec
from earmark.core.wire.geometry import card_of, layout_from
from earmark.core.wire.hosts import CardSpec
from earmark.errors import Conflict, InvalidInput, NotFound, did_you_mean


def all_models(fleet: Fleet) -> Mapping[str, CardModel]:
    return {**built_in_models(), **fleet.models}


def model_named(fleet: Fleet, name: str) -> CardModel:
    model = fleet.models.get(name) or built_in_models().get(name)
    if model is None:
        raise NotFound(f"There is no card model {name!r}.{did_you_mean(name, all_models(fleet))}")
    return model


def put_model(turn: Turn, name: str, spec: ModelSpec) -> CardModel:
    model = CardModel(name, {mode: layout_from(s, mode, f"modes.{mode}") for mode, s in spec.modes.items()})
    turn.fleet.put(model)
    return model


def delete_model(turn: Turn, model: CardModel) -> None:
    """Where it replaced a built-in model, that one applies again."""
    fleet = turn.fleet
    if model.built_in:
        raise Conflict(f"{model.name} is built in. It can be replaced, but not removed.", code="built_in")
    if model.name in built_in_models():
        fleet.put(built_in_models()[model.name])
        return
    for host in fleet.hosts():
        if any(card.model == model.name for card in host.cards):
            raise Conflict(f"{host.name} has a card of model {model.name}.", code="model_in_use")
    fleet.remove(model)


def card_from(fleet: Fleet, spec: CardSpec, field: str, provider: str | None = None) -> Card:
    """Check a card, and store its built-in model so that replicas of any version agree on the geometry."""
    card = card_of(spec, field, provider)
    if spec.mode == "vf" and spec.vfs is None:
        raise InvalidInput(f"{field}.vfs: The mode vf needs the VFs' addresses.", field=f"{field}.vfs")
    if (
        layout_of(card, fleet.models) is None
        and spec.model not in fleet.models
        and spec.model in built_in_models()
    ):
        fleet.put(built_in_models()[spec.model])
    layout = layout_of(card, fleet.models)
    if layout is None:
        raise _no_layout(fleet, spec, field)
    known = [profile.name for profile in layout.profiles]
    for key, names in (("caps", spec.caps), ("profiles", spec.profiles or ())):
        for name in (name for name in names if name not in known):
            detail = (
                f"{spec.model} has no profile {name!r} in the mode {spec.mode}.{did_you_mean(name, known)}"
            )
            raise InvalidInput(f"{field}.{key}: {detail}", field=f"{field}.{key}")
    return shared_card(card)


def _no_layout(fleet: Fleet, spec: CardSpec, field: str) -> InvalidInput:
    if (model := fleet.models.get(spec.model)) is not None:
        modes = ", ".join([*model.layouts, "passthrough", "vf"])
        return InvalidInput(f"{field}.mode: {spec.model} has the modes {modes}.", field=f"{field}.mode")
    advice = did_you_mean(spec.model, all_models(fleet)) or " Add it to the catalogue first."
    return InvalidInput(
        f"{field}.model: There is no card model {spec.model!r}.{advice}", field=f"{field}.model"
    )

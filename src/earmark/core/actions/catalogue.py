"""Card models, and the cards that use them."""

from collections.abc import Mapping

from msgspec.structs import replace

from earmark.core.actions.turn import Turn
from earmark.core.cards.names import did_you_mean_card
from earmark.core.cards.states import layout_of
from earmark.core.catalogue import board_spelt, built_in_models
from earmark.core.catalogue.spelling import spelling_of
from earmark.core.model import Card, CardModel, Fleet
from earmark.core.model.interning import shared_card
from earmark.core.wire.catalogue import ModelSpec
from earmark.core.wire.geometry import card_of, layout_from
from earmark.core.wire.hosts import CardSpec
from earmark.errors import Conflict, InvalidInput, NotFound, invalid_field


def all_models(fleet: Fleet) -> Mapping[str, CardModel]:
    return {**built_in_models(), **fleet.models}


def model_named(fleet: Fleet, name: str) -> CardModel:
    model = _model_spelt(fleet, name)
    if model is None:
        raise NotFound(f"There is no card model {name!r}.{did_you_mean_card(name, all_models(fleet))}")
    return model


def put_model(turn: Turn, name: str, spec: ModelSpec) -> CardModel:
    model = CardModel(name, {mode: layout_from(s, mode, f"modes.{mode}") for mode, s in spec.modes.items()})
    turn.fleet.put(model)
    return model


def delete_model(turn: Turn, model: CardModel) -> None:
    """Where it replaced a built-in model, or is an earlier release's copy of one, today's applies."""
    fleet = turn.fleet
    if model == built_in_models().get(model.name):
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
        raise invalid_field(f"{field}.vfs", "The mode vf needs the VFs' addresses.")
    if layout_of(card, fleet.models) is None and (model := _model_spelt(fleet, spec.model)):
        fleet.put(model)
        card = replace(card, model=model.name)
    layout = layout_of(card, fleet.models)
    if layout is None:
        raise _no_layout(fleet, card, field)
    known = [profile.name for profile in layout.profiles]
    # An agent goes by today's built-in model, which may have types that the stored copy lacks.
    newest = layout_of(card, built_in_models()) if _is_stored_copy(fleet, card) else None
    allowed = {*known, *(profile.name for profile in (newest or layout).profiles)}
    for key, names in (("caps", spec.caps), ("profiles", spec.profiles or ())):
        for name in (name for name in names if name not in allowed):
            advice = did_you_mean_card(name, known)
            detail = f"{card.model} has no profile {name!r} in the mode {card.mode}.{advice}"
            raise invalid_field(f"{field}.{key}", detail)
    return shared_card(card)


def _model_spelt(fleet: Fleet, name: str) -> CardModel | None:
    if name in fleet.models:
        return fleet.models[name]
    if board := board_spelt(name):
        return fleet.models.get(board.name) or built_in_models()[board.name]
    spelling = spelling_of(name)
    alike = [model for model in fleet.models.values() if spelling_of(model.name) == spelling]
    return alike[0] if len(alike) == 1 else None


def _is_stored_copy(fleet: Fleet, card: Card) -> bool:
    return card.model in fleet.models and fleet.models[card.model].built_in


def _no_layout(fleet: Fleet, card: Card, field: str) -> InvalidInput:
    if (model := fleet.models.get(card.model)) is not None:
        modes = ", ".join([*model.layouts, "passthrough", "vf"])
        return invalid_field(f"{field}.mode", f"{card.model} has the modes {modes}.")
    advice = did_you_mean_card(card.model, all_models(fleet)) or " Add it to the catalogue first."
    return invalid_field(f"{field}.model", f"There is no card model {card.model!r}.{advice}")

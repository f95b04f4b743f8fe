"""A card's state of service on the wire."""

from typing import Literal

from earmark.core.model import Mode
from earmark.core.model.cards import ServiceState
from earmark.core.wire.catalogue import CatalogueMode
from earmark.core.wire.fields import Body, PageQuery, Text, View
from earmark.core.wire.route import ADMIN, READERS, READERS_OR_HOST, Route

OperatorState = Literal["up", "cordoned"]


class CardPatch(Body, kw_only=True):
    """`cordoned` keeps new devices off the card. `up` lifts that, and dismisses a failure.

    `mode` needs a card that no claim uses. Where the host has an agent, the card is `changing`, and takes
    nothing, until the agent confirms the mode.
    """

    state: OperatorState | None = None
    reason: Text | None = None
    mode: CatalogueMode | None = None


class CordonView(View, kw_only=True):
    """Who took it out of service, when and why. `rollout` names the one that will bring it back."""

    reason: str
    author: str
    at: float
    rollout: str | None


class CardStatusView(View, kw_only=True):
    """Only a card that is `up` takes new devices. `claims` names those that have a device on it."""

    host: str
    address: str
    model: str
    mode: Mode
    state: ServiceState
    reason: str
    ordered_mode: Mode | None
    claims: list[str]
    cordon: CordonView | None = None


class CardQuery(PageQuery, kw_only=True):
    """`limit` and `after` count and name hosts. A page has their matching cards."""

    state: ServiceState | None = None
    host: Text | None = None


class CardPage(View, kw_only=True):
    cards: list[CardStatusView]
    next: str | None


_CARD = "/v1/hosts/{name}/cards/{address}"
LIST_CARDS = Route("GET", "/v1/cards", "List cards by host", READERS, CardPage, query=CardQuery)
GET_CARD = Route("GET", _CARD, "Show a card's state and its claims", READERS_OR_HOST, CardStatusView)
PATCH_CARD = Route(
    "PATCH",
    _CARD,
    "Cordon a card, bring it back, or change its mode",
    ADMIN,
    CardStatusView,
    body=CardPatch,
    previewable=True,
)

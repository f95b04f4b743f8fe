"""The cards behind providers that Nova owns, on the wire."""

from typing import Annotated, Any

from msgspec import Meta

from earmark import limits
from earmark.core.wire.fields import Amount, Body, Name, ResourceClass, View
from earmark.core.wire.hosts import CardSpec
from earmark.core.wire.route import ADMIN_OR_SERVICE, READERS, Route


class BindingSpec(Body, kw_only=True):
    """Each unit of `resource` on the provider `name` is one device of `profile`.

    `made` is how many such devices exist there, in use or idle. Left out, it stays as Earmark has counted it.
    """

    name: Annotated[str, Meta(min_length=1, max_length=limits.NAME_LENGTH)]
    profile: Name
    resource: ResourceClass = "VGPU"
    made: Amount | None = None


class BoundCardSpec(CardSpec, kw_only=True):
    """A card, and the providers that draw on it. One that does not exist counts from when it does."""

    providers: Annotated[list[BindingSpec], Meta(min_length=1, max_length=limits.CARD_SLOTS)]


class BoundCardsSpec(Body, kw_only=True):
    """The fields after `cards` are ignored, so that what was read can be sent back."""

    cards: Annotated[list[BoundCardSpec], Meta(min_length=1, max_length=limits.CARDS_IN_HOST)]
    host: Any = None
    available: Any = None
    missing: Any = None


class BoundCardsView(View, kw_only=True):
    """`available` is how many more of each profile fit. `missing` names providers that bind nothing now."""

    host: str
    cards: list[BoundCardSpec]
    available: dict[str, int]
    missing: list[str]


_PATH = "/v1/hosts/{name}/bound-cards"

GET_BOUND_CARDS = Route("GET", _PATH, "Show the cards behind a Placement host", READERS, BoundCardsView)
PUT_BOUND_CARDS = Route(
    "PUT",
    _PATH,
    "Declare which of a Placement host's providers share a card",
    ADMIN_OR_SERVICE,
    BoundCardsView,
    body=BoundCardsSpec,
    statuses=(200, 201),
    previewable=True,
)
DELETE_BOUND_CARDS = Route(
    "DELETE", _PATH, "Forget the cards behind a Placement host", ADMIN_OR_SERVICE, type(None), statuses=(204,)
)

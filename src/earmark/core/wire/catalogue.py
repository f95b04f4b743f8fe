"""Card models on the wire."""

from typing import Annotated, Literal

from msgspec import Meta

from earmark import limits
from earmark.core.model import Lock
from earmark.core.wire.fields import Body, Name, View
from earmark.core.wire.route import ADMIN, READERS_OR_HOST, Route

_MOST_SHARES = 64
Slots = Annotated[int, Meta(ge=1, le=limits.CARD_SLOTS)]
Start = Annotated[int, Meta(ge=0, lt=limits.CARD_SLOTS)]
CatalogueMode = Literal["equal", "mixed", "mig"]


class ProfileSpec(Body, kw_only=True):
    """`size` adjacent slots. Without `starts`, the multiples of `size`, as many as `max` allows.

    Up to `shares` devices can have the same slots. One VM has at most `most_in_vm` of the profile, and no
    other vGPU beside one that goes `alone`. These three are not read back, as released clients refuse them.
    """

    size: Slots
    starts: Annotated[list[Start], Meta(max_length=limits.CARD_SLOTS)] | None = None
    max: Slots | None = None
    shares: Annotated[int, Meta(ge=1, le=_MOST_SHARES)] = 1
    most_in_vm: Slots | None = None
    alone: bool = False


class LayoutSpec(Body, kw_only=True):
    """A card's geometry in one mode. `lock` defaults to `size` in the mode `equal`, else to `none`."""

    slots: Slots
    profiles: Annotated[dict[Name, ProfileSpec], Meta(min_length=1, max_length=256)]
    lock: Lock | None = None
    pooled: bool = False


class ModelSpec(Body, kw_only=True):
    modes: Annotated[dict[CatalogueMode, LayoutSpec], Meta(min_length=1)]


class ModelView(View, kw_only=True):
    name: str
    modes: dict[str, LayoutSpec]
    built_in: bool


class ModelList(View, kw_only=True):
    models: list[ModelView]


LIST_MODELS = Route("GET", "/v1/models", "List the catalogue", READERS_OR_HOST, ModelList)
GET_MODEL = Route("GET", "/v1/models/{name}", "Show a card model", READERS_OR_HOST, ModelView)
PUT_MODEL = Route(
    "PUT",
    "/v1/models/{name}",
    "Add or replace a card model",
    ADMIN,
    ModelView,
    body=ModelSpec,
    statuses=(200, 201),
    previewable=True,
)
DELETE_MODEL = Route(
    "DELETE", "/v1/models/{name}", "Remove an operator's card model", ADMIN, type(None), statuses=(204,)
)

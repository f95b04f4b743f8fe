"""Finding hosts for one claim or a batch. The search proposes, and `rules.take` decides."""

from earmark.core.place.expectation import place_expecting
from earmark.core.place.placer import Placer

__all__ = ["Placer", "place_expecting"]

"""Finding hosts for one claim or a batch. The search proposes, and `rules.take` decides."""

from earmark.core.place.expectation import place_expecting
from earmark.core.place.placer import GREEDY_STAGE, Placer
from earmark.core.place.progress import Progress
from earmark.core.place.warm_up import warm_up

__all__ = ["GREEDY_STAGE", "Placer", "Progress", "place_expecting", "warm_up"]

"""Why a host is out of service, and how far it has come in a rollout."""

from typing import Literal

from earmark.core.model.record import Value

RolloutStep = Literal["waiting", "draining", "updating", "checking", "done"]

# The steps that may follow each. A host that cannot be emptied after all goes back to waiting.
NEXT_STEPS: dict[RolloutStep, tuple[RolloutStep, ...]] = {
    "waiting": ("draining",),
    "draining": ("updating", "waiting"),
    "updating": ("checking",),
    "checking": ("done",),
    "done": (),
}
UNDER_WAY: tuple[RolloutStep, ...] = ("draining", "updating", "checking")


class Cordon(Value, frozen=True):
    """Who took a host or a card out of service, when and why. A rollout lifts only a cordon of its own."""

    author: str
    at: float
    reason: str = ""
    rollout: str | None = None


class RolloutEntry(Value, frozen=True):
    """One host's part in one rollout. Only the run named by `runner` may take it further.

    `failure` is why it stopped at this step. `cards` counts those that worked when its drain began.
    """

    step: RolloutStep
    runner: str
    at: float
    failure: str = ""
    cards: int = 0

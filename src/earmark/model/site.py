"""One host as the rules see it."""

from earmark.model.cards import BoundCards, Card, Device
from earmark.model.hosts import Agent, Host
from earmark.model.providers import Provider


class Site:
    """A root provider with its tree, host record and agent. The fleet makes a new one when any changes."""

    __slots__ = ("agent", "bound", "closed", "derived", "host", "load", "name", "providers", "root", "uuid")

    def __init__(
        self,
        root: Provider,
        providers: tuple[Provider, ...],
        host: Host | None,
        agent: Agent | None,
        bound: BoundCards | None,
    ) -> None:
        self.root = root
        self.uuid = root.uuid
        self.name = root.name
        self.providers = providers
        self.host = host or Host(root.uuid)
        self.agent = agent
        self.bound = bound
        self.closed = _why_closed(self.host, agent)
        # For the rules to keep what they compute from this site alone.
        self.derived: object = None
        # The same for what also depends on its claims' devices. The fleet clears it when they change.
        self.load: object = None

    @property
    def labels(self) -> dict[str, str]:
        return self.host.labels

    @property
    def cards(self) -> tuple[Card, ...]:
        return self.host.cards

    @property
    def all_cards(self) -> tuple[Card, ...]:
        """Its own cards, and then those declared over Nova's providers."""
        return (*self.cards, *(bound.card for bound in self.bound.cards)) if self.bound else self.cards

    @property
    def remnants(self) -> tuple[Device, ...]:
        return tuple(remnant.device for remnant in self.agent.remnants) if self.agent else ()


def _why_closed(host: Host, agent: Agent | None) -> str | None:
    """The word for why a host takes nothing new, if it does not."""
    if host.state != "up":
        return host.state
    if agent is not None and agent.silent:
        return "silent"
    if agent is not None and agent.reconciling:
        return "reconciling"
    return None

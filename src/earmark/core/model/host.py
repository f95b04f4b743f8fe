"""One host as the rules see it."""

from earmark.core.model.cards import BoundCards, Device
from earmark.core.model.host_records import Agent, HostRecord
from earmark.core.model.providers import Provider


class Host:
    """A root provider with its tree, host record and agent. The fleet makes a new one when any changes."""

    __slots__ = (
        "agent",
        "bound",
        "cards",
        "closed",
        "derived",
        "links",
        "load",
        "name",
        "providers",
        "record",
        "root",
        "uuid",
    )

    def __init__(
        self,
        root: Provider,
        providers: tuple[Provider, ...],
        record: HostRecord | None,
        agent: Agent | None,
        bound: BoundCards | None,
    ) -> None:
        self.root = root
        self.uuid = root.uuid
        self.name = root.name
        self.providers = providers
        self.record = record or HostRecord(root.uuid)
        self.agent = agent
        self.bound = None if self.record.native else bound
        # Its own cards, or those that were bound to Nova's providers.
        self.cards = tuple(each.card for each in self.bound.cards) if self.bound else self.record.cards
        self.closed = _why_closed(self.record, agent)
        # For the rules to keep what they compute from this host alone.
        self.derived: object = None
        self.links: object = None
        # The same for what also depends on its claims' devices. The fleet clears it when they change.
        self.load: object = None

    @property
    def labels(self) -> dict[str, str]:
        return self.record.labels

    def providing(self, resource: str) -> list[Provider]:
        return [provider for provider in self.providers if resource in provider.inventories]

    @property
    def remnants(self) -> tuple[Device, ...]:
        return tuple(remnant.device for remnant in self.agent.remnants) if self.agent else ()


def _why_closed(record: HostRecord, agent: Agent | None) -> str | None:
    """The word for why a host takes nothing new, if it does not."""
    if record.state != "up":
        return record.state
    if agent is not None and agent.silent:
        return "silent"
    if agent is not None and agent.reconciling:
        return "reconciling"
    return None

"""Where a group's members are."""

from earmark.core.model.claims import Claim
from earmark.core.model.groups import HOST_SCOPE
from earmark.core.model.host import Host

# domain -> claim uuid -> claim
Seats = dict[str, dict[str, Claim]]


def domain_of(host: Host, scope: str) -> str | None:
    """The host's uuid or its label's value. A host that lacks the label is in no domain."""
    return host.uuid if scope == HOST_SCOPE else host.labels.get(scope)


class Census:
    """`seats` has both ends of every move. `homes` leaves out hosts that are down or were evacuated."""

    __slots__ = ("_domains", "homes", "scope", "seats")

    def __init__(self, scope: str) -> None:
        self.scope = scope
        self.seats: Seats = {}
        self.homes: Seats = {}
        self._domains: dict[str, list[str]] = {}

    def add(self, claim: Claim, hosts: list[Host]) -> None:
        domains = self._domains[claim.uuid] = []
        for host in hosts:
            domain = domain_of(host, self.scope)
            if domain is None:
                continue
            domains.append(domain)
            self.seats.setdefault(domain, {})[claim.uuid] = claim
            if host.record.state != "down" and host.uuid not in claim.left:
                self.homes.setdefault(domain, {})[claim.uuid] = claim

    def discard(self, claim: Claim) -> None:
        for domain in self._domains.pop(claim.uuid, ()):
            for table in (self.seats, self.homes):
                members = table.get(domain)
                if members is not None and members.pop(claim.uuid, None) is not None and not members:
                    del table[domain]

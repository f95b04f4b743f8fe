"""The group rules: where one claim may go, given where the other members are."""

from earmark.core.model import HOST_SCOPE, Claim, Fleet, Group, Host, domain_of
from earmark.core.model.request import ALONE, JointMove


class Standing:
    """One group's rule as it bears on one claim. `only` is None, or all the domains that affinity allows."""

    __slots__ = ("_census", "_claim", "_fleet", "group", "only")

    def __init__(self, fleet: Fleet, group: Group, claim: Claim, unit: JointMove = ALONE) -> None:
        self._fleet = fleet
        self.group = group
        self._claim = claim
        self._census = fleet.census(group)
        self.only = self._affine_domains(unit) if group.policy == "affinity" else None

    def admits(self, host: Host) -> bool:
        if is_about_hosts(self.group):
            return suits(self.group, host)
        domain = domain_of(host, self.group.scope)
        if domain is None:
            return False
        return not self._bars(domain) if self.only is None else domain in self.only

    def barred(self) -> list[str]:
        """The domains that anti-affinity or a partition closes to the claim."""
        seats = self._census.seats
        is_new = self._claim.member not in self._fleet.claims and self._claim.native
        if self.group.policy == "anti-affinity" and self.group.max_per_domain == 1 and is_new:
            return list(seats)  # The usual case, and a group may be large.
        return [domain for domain in seats if self._bars(domain)]

    def company(self) -> dict[str, int]:
        """How many other members each domain has."""
        seats = self._census.homes if self.group.policy == "affinity" else self._census.seats
        member = self._claim.member
        return {
            domain: len({claim.member for claim in claims.values()} - {member})
            for domain, claims in seats.items()
        }

    def objection(self, host: Host | None = None) -> str:
        """The rule in words that follow a host's name."""
        group = self.group
        if host is not None and not is_about_hosts(group) and domain_of(host, group.scope) is None:
            return f"lacks the label {group.scope!r}, which group {group.name!r} needs"
        place = "" if group.scope == HOST_SCOPE else f"is in a {group.scope} that "
        if group.policy == "anti-affinity":
            full = "a member" if group.max_per_domain == 1 else f"{group.max_per_domain} members"
            return f"{place}already has {full} of anti-affinity group {group.name!r}"
        if group.policy == "partition":
            return f"{place}has members of another set of partition group {group.name!r}"
        if group.policy != "affinity":
            return f"is not a host that {group.policy} group {group.name!r} allows"
        if self.only is not None and not self.only:
            return f"must wait, as affinity group {group.name!r} is being moved"
        return f"is not the {group.scope} where affinity group {group.name!r} lives"

    def _bars(self, domain: str) -> bool:
        group = self.group
        member = self._claim.member
        seated = self._census.seats.get(domain)
        if not seated or group.policy == "affinity":
            return False
        members = {claim.member for claim in seated.values()}
        if member in members:
            return False
        if group.policy == "partition":
            own = self._claim.partition_in(group.name)
            return any(claim.partition_in(group.name) != own for claim in seated.values())
        return len(members) >= group.max_per_domain

    def _affine_domains(self, unit: JointMove) -> set[str] | None:
        member = self._claim.member
        homes = self._census.homes
        if len(homes) == 1 and not unit.claims:
            ((domain, claims),) = homes.items()
            return {domain} if any(claim.member != member for claim in claims.values()) else None
        domains: dict[str, set[str]] = {}
        for domain, claims in homes.items():
            for claim in claims.values():
                if claim.member == member or claim.uuid not in unit.claims:
                    domains.setdefault(claim.member, set()).add(domain)
                elif claim.move is not None and claim.move.id == unit.move_id and claim.move.holding.host:
                    destination = domain_of(self._fleet.host(claim.move.holding.host), self.group.scope)
                    return set() if destination is None else {destination}
        own = domains.pop(member, set())
        if not domains:
            return None
        # While a member is in two domains, either could be the one that it leaves.
        if self.group.hard and any(len(both) > 1 for both in domains.values()):
            return own
        return own.union(*domains.values())


def is_about_hosts(group: Group) -> bool:
    return group.policy in ("host-affinity", "host-anti-affinity")


def suits(group: Group, host: Host) -> bool:
    """Whether a VM-to-host rule allows this host."""
    chosen = all(host.labels.get(key) == value for key, value in group.labels)
    return (chosen and group.traits.accepts(host.root.traits)) == (group.policy == "host-affinity")

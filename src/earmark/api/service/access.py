"""What a host token may touch: its own host, and the claims that have an end on it."""

from earmark.core.actions import Turn
from earmark.core.model import Claim
from earmark.errors import Forbidden


def confine_to_host(turn: Turn, host: str | None) -> None:
    if turn.actor.role == "host" and host != turn.actor.host:
        raise Forbidden(f"This token acts only for the host {turn.actor.host!r}.")


def confined(turn: Turn, claim: Claim) -> Claim:
    if turn.actor.role == "host" and all(host.name != turn.actor.host for host in turn.fleet.hosts_of(claim)):
        raise Forbidden(f"This token acts only for the host {turn.actor.host!r}, and the claim is not there.")
    return claim

"""What a host token may touch: its own host, and the claims that have an end on it."""

from earmark.actions import Turn
from earmark.errors import Forbidden
from earmark.model import Claim


def confine_to_host(turn: Turn, host: str | None) -> None:
    if turn.actor.role == "host" and host != turn.actor.host:
        raise Forbidden(f"This token acts only for the host {turn.actor.host!r}.")


def confined(turn: Turn, claim: Claim) -> Claim:
    if turn.actor.role == "host" and all(site.name != turn.actor.host for site in turn.fleet.sites_of(claim)):
        raise Forbidden(f"This token acts only for the host {turn.actor.host!r}, and the claim is not there.")
    return claim

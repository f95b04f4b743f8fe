"""A drain that the operator's own command carries out."""

from collections.abc import Sequence

from earmark.cli.migrating import Mover
from earmark.cli.programs import Programs
from earmark.client import Client
from earmark.core.wire.claims import ClaimView
from earmark.core.wire.plans import Plan, PlanSpec


class Drain:
    """Running it again carries on where it stopped. With `cards`, it drains only those of its one host."""

    def __init__(self, client: Client, programs: Programs, mover: Mover, spec: PlanSpec) -> None:
        self._client = client
        self._programs = programs
        self._mover = mover
        self._spec = spec

    def run(self, reason: str | None) -> Plan:
        """Returns a plan for what is left."""
        # Every name first, so that a mistyped one stops the drain before it has changed anything.
        self._mover.keep(self._spec.keep)
        self._spec.keep = self._mover.kept
        if self._spec.cards:
            self._spec.cards = self._cordon_cards(self._spec.hosts[0], self._spec.cards, reason)
        else:
            self._cordon_hosts(reason)
        self._mover.resume(self._spec.hosts, self._is_leaving)
        while True:
            plan = self._client.plan(self._spec)
            ours = [move for move in plan.moves if move.owner == "native"]
            if not ours or self._programs.interrupted:
                return plan
            self._mover.follow(ours)

    def _cordon_hosts(self, reason: str | None) -> None:
        for host in [self._client.get_host(name) for name in self._spec.hosts]:
            if host.state == "up" and host.owner == "native":
                self._client.update_host(host.name, state="cordoned", reason=reason)
            elif reason is not None and host.state != "up":
                self._client.update_host(host.name, reason=reason)

    def _cordon_cards(self, host: str, addresses: Sequence[str], reason: str | None) -> list[str]:
        """Returns their addresses as the server spells them."""
        cards = [self._client.get_card(host, address) for address in addresses]
        for card in cards:
            self._client.update_card(card.host, card.address, state="cordoned", reason=reason)
        return [card.address for card in cards]

    def _is_leaving(self, claim: ClaimView) -> bool:
        assert claim.move is not None
        if not self._spec.cards:
            return claim.move.host not in self._spec.hosts
        staying = claim.move.devices if claim.move.host == claim.host else []
        return claim.host in self._spec.hosts and any(
            device.card in self._spec.cards and device not in staying for device in claim.devices
        )

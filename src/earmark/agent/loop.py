"""The agent: hear the orders, bring the cards into line, and report what changed."""

import logging
import re
from typing import NoReturn

from msgspec.structs import replace

from earmark.agent import guest_checks, partitions, upkeep
from earmark.agent.devices import LockedHost, label
from earmark.agent.environment import Environment
from earmark.agent.evictions import Background, Evictions, in_a_thread
from earmark.agent.evidence import gather
from earmark.agent.fabric import fabric_spec
from earmark.agent.health import Health
from earmark.agent.hypervisor import Guest, Hypervisor
from earmark.agent.machine import host_spec
from earmark.agent.nvml import OFF_THE_BUS
from earmark.agent.pages import note_busy_pages
from earmark.core.model.iommu import with_their_groups
from earmark.core.wire.agents import Orders, Report
from earmark.errors import EarmarkError, InvalidInput, TooLarge, Unavailable

POLL_SECONDS = 20.0
QUARANTINE_SECONDS = 120.0
# A restore can lose a report, of evidence say, and leave no sign of that in the orders.
REPEAT_SECONDS = 300.0
_RETRY_SECONDS = 2.0
# However fast the orders change, libvirt and the cards are not read without a pause.
_REST_SECONDS = 0.2
_BACKOFF_SECONDS = (1, 2, 5, 10)

_log = logging.getLogger("earmark.agent")


class Agent:
    """Only `run` loops. `step` does one round, so that a test or a simulator can drive it.

    With no `hypervisor` there is no evidence, and only the hook's word on which domains run.
    """

    def __init__(
        self, environment: Environment, hypervisor: Hypervisor | None, background: Background = in_a_thread
    ) -> None:
        self._environment = environment
        self._hypervisor = hypervisor
        self._health = Health(environment.hardware.context)
        self._evictions = Evictions(environment, hypervisor, background)
        self._reported: Report | None = None
        self._reported_at = 0.0
        self._sequence = 0
        self._released_at: dict[str, float] = {}

    def run(self) -> NoReturn:
        wait = 0.0
        failures = 0
        while True:
            try:
                wait = self.step(wait)
                failures = 0
                self._environment.clock.sleep(_REST_SECONDS)
            except EarmarkError as error:
                _log.warning("%s Running VMs are not affected.", error.detail.rstrip(".") + ".")
                self._environment.clock.sleep(_BACKOFF_SECONDS[min(failures, len(_BACKOFF_SECONDS) - 1)])
                wait = 0.0
                failures += 1

    def step(self, wait: float = 0.0) -> float:
        """One round, which waits up to `wait` seconds for new orders. Returns how long the next may wait."""
        environment = self._environment
        after = self._reported.version if self._reported else None
        orders = environment.client.orders(environment.settings.host, after=after, wait=wait, alive=True)
        asked_at = environment.clock.uptime()
        guests = self._guests()
        with environment.locked_state() as state:
            state.orders = orders
            report = self._inspect(LockedHost(environment, state), guests, asked_at)
            unsent = list(state.unsent)
        # After a restore, the server may return to orders that were reported on, and need the answer again.
        unknown = report.hardware is not None and orders.boot_id is None
        frees = bool(report.cleaned or report.idle_cpus) or report.busy_pages != report.checked_pages
        self._send(report, again=unknown or orders.reconciling or orders.silent or frees)
        for claim in unsent:
            environment.send_outcome(claim)
        evicting = self._evictions.follow(orders, guests)
        return (
            _RETRY_SECONDS
            if report.cleaning or report.busy_cpus or report.waiting or evicting
            else POLL_SECONDS
        )

    def _guests(self) -> list[Guest] | None:
        """None while libvirt does not answer."""
        try:
            return self._hypervisor.guests() if self._hypervisor else []
        except Unavailable as error:
            self._environment.warn(f'{error.detail} On a host without libvirt, set libvirt = "".')
            return None

    def _inspect(self, host: LockedHost, guests: list[Guest] | None, asked_at: float) -> Report:
        environment = self._environment
        orders = host.state.orders
        context = environment.hardware.context
        report = Report(boot_id=environment.boot_id, sequence=0, version=orders.version)
        report.faults = self._health.faults(
            host.survey.cards | host.survey.unavailable, _expected_cards(orders)
        )
        if orders.owner != "placement" and not environment.settings.evidence_only:
            upkeep.forget_stale(host, guests if self._hypervisor else None, asked_at)
            board, unlinked = partitions.tidy(environment, host, guests)
            self._clean(host, guests, report)
            unchanged = upkeep.change_modes(context, host)
            awaited = self._restore(host, report)
            if host.survey.stale:
                host.look_again()
            report.waiting = _text(awaited or self._unsettled(host, guests))
            report.unavailable = _unavailable(host, report, unlinked | unchanged)
            foreign = upkeep.foreign(context, host, guests or [])
            report.foreign = [device for device, _ in foreign]
            report.foreign_users = {device.uuid: _text(user) for device, user in foreign if user}
            # While a claim's card may only be late, the server keeps it, and the mode that it was in.
            report.hardware = None if awaited else host_spec(context, host.survey)
            if report.hardware is not None:
                report.hardware.fabric = fabric_spec(board, host.state.links, report.hardware.cards)
            guest_checks.note_busy_cpus(host.state, guests, report)
            note_busy_pages(context.sysfs, host.state, guests, report)
        if self._hypervisor is not None and guests is not None:
            try:
                report.evidence = gather(context, host.survey, guests, environment.boot_id, environment.clock)
            except Unavailable as error:
                environment.warn(error.detail)
        return report

    def _clean(self, host: LockedHost, guests: list[Guest] | None, report: Report) -> None:
        now = self._environment.clock.uptime()
        released_at = {}
        for remnant in host.state.orders.remnants:
            if remnant.state == "foreign":
                continue
            uuid = remnant.device.uuid
            reason = upkeep.clean(self._environment.hardware.context, host, guests, remnant.device)
            if reason is None:
                report.cleaned.append(uuid)
                continue
            since = released_at[uuid] = self._released_at.get(uuid, now)
            broken = uuid in host.state.made and host.state.made[uuid].fault
            if broken or remnant.state == "quarantined" or now - since >= QUARANTINE_SECONDS:
                report.quarantined[uuid] = _text(reason)
                self._environment.warn(f"{label(remnant.device)} is quarantined: {reason}.")
            else:
                report.cleaning[uuid] = _text(reason)
        self._released_at = released_at

    def _restore(self, host: LockedHost, report: Report) -> str:
        """Restore the claimed devices. Returns what the host still waits for, if anything."""
        now = self._environment.clock.uptime()
        state = host.state
        # A card that is known to be out of use closes only itself.
        missing = upkeep.restore(host, leaving={*host.survey.unavailable, *_lost(report)})
        state.missing = {uuid: state.missing.get(uuid, now) for uuid in missing}
        for reason in missing.values():
            self._environment.warn(reason)
        patience = self._environment.settings.restore_seconds
        return next((reason for uuid, reason in missing.items() if now - state.missing[uuid] < patience), "")

    def _unsettled(self, host: LockedHost, guests: list[Guest] | None) -> str:
        """Why the server cannot be trusted yet to know of all that runs here."""
        if guests is None:
            return "libvirt does not answer."
        if _must_reconcile(host.state.orders, self._environment.boot_id) and (
            names := upkeep.strays(host, guests)
        ):
            return f"These domains still run, though their claims have left the host: {', '.join(names)}."
        return ""

    def _send(self, report: Report, *, again: bool) -> None:
        """The poll is the heartbeat, so a report that says nothing new is seldom sent."""
        undated = replace(
            report, evidence=report.evidence and replace(report.evidence, sequence=0, taken_at=0)
        )
        now = self._environment.clock.uptime()
        if undated == self._reported and not again and now - self._reported_at < REPEAT_SECONDS:
            return
        self._reported = None
        client = self._environment.client
        host = self._environment.settings.host
        self._sequence = max(self._sequence + 1, int(now * 1_000_000))
        report = replace(report, sequence=self._sequence)
        try:
            client.report(host, report)
        except (InvalidInput, TooLarge) as error:
            # The server's record is now wrong. The host closes, says why, and tries again at the next poll.
            refused = _text(f"The server refuses the host's report. {error.detail}")
            self._environment.warn(refused)
            client.report(host, replace(report, hardware=None, evidence=None, waiting=refused))
            undated.waiting = refused
        self._reported = undated
        self._reported_at = now


def _expected_cards(orders: Orders) -> list[str]:
    """Until a host has had an agent, its cards are only what an operator wrote."""
    claimed = [device.card for claim in orders.claims for device in claim.devices]
    return [] if orders.boot_id is None else [*claimed, *(card.address for card in orders.cards)]


def _lost(report: Report) -> list[str]:
    return [card for card, faults in report.faults.items() if OFF_THE_BUS in faults]


def _unavailable(host: LockedHost, report: Report, others: dict[str, str]) -> dict[str, str]:
    """Why each card that the host still lists cannot be used."""
    survey = host.survey
    reasons = {card: "it does not answer" for card in _lost(report) if card in survey.cards}
    withheld = survey.isolation.withheld
    # A card that goes to a VM along with another of its IOMMU group is in use, and not out of service.
    usable = with_their_groups(survey.isolation.groups, survey.cards.keys() - withheld.keys())
    reasons |= {card: withheld[card] for card in survey.cards if card not in usable}
    reasons |= {address: card.unavailable or "" for address, card in survey.unavailable.items()}
    return {card: _text(f"{why[:1].upper()}{why[1:]}.") for card, why in (reasons | others).items()}


def _must_reconcile(orders: Orders, boot_id: str) -> bool:
    return orders.reconciling or orders.boot_id not in (None, boot_id)


def _text(message: str) -> str:
    """Names from libvirt and sysfs may hold anything."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]", " ", message)[:1000]

"""Acting on an eviction notice: stop the VM as the settings say, and then give up its claim."""

import logging
import os
import subprocess
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from threading import Thread
from typing import NamedTuple

from earmark.agent.environment import Environment
from earmark.agent.hypervisor import Guest, Hypervisor
from earmark.core.wire.agents import ClaimOrder, Orders
from earmark.errors import Conflict, EarmarkError, Forbidden, NotFound, Unavailable

# A guest that is still booting misses the power button, and a command may fail for a passing cause.
REPEAT_SECONDS = 30.0

_log = logging.getLogger("earmark.agent")

# Begins a piece of work, and does not wait for it.
Background = Callable[[Callable[[], None]], Future[None]]


def in_a_thread(work: Callable[[], None]) -> Future[None]:
    """Saving a guest takes minutes, and the agent's poll is its heartbeat."""
    future: Future[None] = Future()

    def run() -> None:
        try:
            work()
        except Exception as error:
            future.set_exception(error)
        else:
            future.set_result(None)

    Thread(target=run, daemon=True).start()
    return future


class _Attempt(NamedTuple):
    outcome: Future[None]
    began: float

    @property
    def succeeded(self) -> bool:
        return self.outcome.done() and self.outcome.exception() is None


class Evictions:
    """A claim is given up only on proof that its VM does not run. Until then it stays charged."""

    def __init__(self, environment: Environment, hypervisor: Hypervisor | None, begin: Background) -> None:
        self._environment = environment
        self._settings = environment.settings
        self._hypervisor = hypervisor
        self._begin = begin
        self._attempts: dict[tuple[str, str], _Attempt] = {}  # by claim uuid and action

    def follow(self, orders: Orders, guests: list[Guest] | None) -> bool:
        """`guests` must have been read after `orders`. Returns whether a VM is on its way out."""
        noticed = {claim.uuid: claim for claim in orders.claims if claim.eviction and claim.home is not None}
        self._forget_all_but(noticed)
        for claim in noticed.values():
            self._environment.warn(f"The claim {claim.name} is to be given up. {_reason(claim)}")
        if not noticed or self._settings.on_eviction == "report" or guests is None:
            return False
        for claim in noticed.values():
            # Half of a migrating VM is on another host, where this agent cannot see it.
            if not claim.moving:
                self._evict(claim, [guest for guest in guests if guest.domain.claim == claim.uuid])
        return True

    def _forget_all_but(self, noticed: dict[str, ClaimOrder]) -> None:
        attempts = self._attempts.items()
        self._attempts = {key: a for key, a in attempts if key[0] in noticed or not a.outcome.done()}

    def _evict(self, claim: ClaimOrder, guests: list[Guest]) -> None:
        running = [guest for guest in guests if guest.running]
        with self._environment.locked_state() as state:
            hooked = any(holder.claim == claim.uuid for holder in state.holders.values())
            # A transient domain leaves no trace when it stops, so it is remembered that there was one.
            known = bool(guests) or hooked or claim.uuid in state.evicting
            others = [uuid for uuid in state.evicting if uuid != claim.uuid and state.claim(uuid)]
            state.evicting = sorted([*others, claim.uuid] if known else others)
        command = self._attempts.get((claim.uuid, "command"))
        if running or (hooked and self._hypervisor is None):
            self._stop(claim, running)
        elif hooked or (command and not command.outcome.done()):
            return
        elif known or (command and command.succeeded):
            self._give_up(claim)
        elif self._settings.on_eviction == "command":
            self._stop(claim, [])
        else:
            self._environment.warn(f"No domain here names the claim {claim.name}. Its owner must release it.")

    def _stop(self, claim: ClaimOrder, running: list[Guest]) -> None:
        assert claim.eviction is not None
        action = self._settings.on_eviction
        if action == "command":
            self._try(claim, action, partial(self._run_command, claim, running))
        if self._hypervisor is None or not running:
            return
        if action == "shutdown" or action == "save":
            self._try(claim, action, partial(self._hypervisor.stop, running[0], action))
        if self._settings.power_off_when_due and self._environment.clock.wall() >= claim.eviction.deadline:
            self._try(claim, "power-off", partial(self._hypervisor.stop, running[0], "power-off"))

    def _try(self, claim: ClaimOrder, action: str, work: Callable[[], None]) -> None:
        now = self._environment.clock.uptime()
        last = self._attempts.get((claim.uuid, action))
        if last is not None:
            # A command that succeeded has done its part, though the guest may take a while to follow.
            done_for_good = last.succeeded and action == "command"
            if done_for_good or not last.outcome.done() or now - last.began < REPEAT_SECONDS:
                return
        _log.info("Evicting the VM of the claim %s: %s.", claim.name, action)
        self._attempts[claim.uuid, action] = _Attempt(self._begin(partial(self._telling, claim, work)), now)

    def _telling(self, claim: ClaimOrder, work: Callable[[], None]) -> None:
        try:
            work()
        except EarmarkError as error:
            self._environment.warn(f"The VM of the claim {claim.name} was not stopped. {error.detail}")
            raise

    def _run_command(self, claim: ClaimOrder, running: list[Guest]) -> None:
        """Names are users' text. They go in the environment, where no shell reads them as code."""
        assert claim.eviction is not None
        command = self._settings.eviction_command
        facts = {
            "EARMARK_CLAIM": claim.name,
            "EARMARK_CLAIM_UUID": claim.uuid,
            "EARMARK_DOMAIN": running[0].domain.name if running else "",
            "EARMARK_DOMAIN_UUID": running[0].domain.uuid if running else "",
            "EARMARK_REASON": _reason(claim),
            "EARMARK_DUE": f"{claim.eviction.deadline:.0f}",
        }
        seconds = self._settings.eviction_command_seconds
        try:
            subprocess.run(
                command, env=os.environ | facts, stdin=subprocess.DEVNULL, timeout=seconds, check=True
            )
        except (OSError, ValueError, subprocess.SubprocessError) as error:
            raise Unavailable(f"eviction_command: {str(error).rstrip('.')}.") from None

    def _give_up(self, claim: ClaimOrder) -> None:
        # The server refuses if the notice was taken back meanwhile, as the VM may then have started again.
        with suppress(NotFound, Conflict, Forbidden):
            self._environment.client.give_up(claim.uuid)
            _log.info("Released the claim %s, whose VM has stopped.", claim.name)


def _reason(claim: ClaimOrder) -> str:
    return claim.eviction.why if claim.eviction else ""

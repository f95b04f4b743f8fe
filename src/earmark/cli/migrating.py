"""Carrying out a drain: claim each move, run the operator's command, and confirm or revert."""

import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import groupby
from typing import Literal

import msgspec

from earmark.client import Client
from earmark.core.wire.claims import ClaimView
from earmark.core.wire.plans import Plan, PlannedMove
from earmark.errors import Conflict, InvalidInput, NoFit, NotFound, SearchLimit

_FIELDS = ("claim", "uuid", "from", "to", "devices")
_PLACEHOLDER = re.compile(r"(?<!\$)\{([a-z_]+)\}")
_REFUSALS_FOR_A_CLAIM = 3
# A move may need a device that the one before it freed, once the host's agent has cleaned it.
_CLEANING_SECONDS = 120


class Migration(msgspec.Struct, kw_only=True):
    """A `held` move has both ends still claimed, because it is not known where the VM is."""

    claim: str
    source: str = msgspec.field(name="from")
    to: str
    outcome: Literal["moved", "reverted", "held"]
    detail: str = ""


def _words_of(command: str) -> list[str]:
    """Raises ValueError, as shlex does. A command with no placeholder is given the usual three."""
    words = shlex.split(command)
    if not words or shutil.which(words[0]) is None:
        raise ValueError(f"There is no program {''.join(words[:1])!r}")
    names = {name for word in words for name in _PLACEHOLDER.findall(word)}
    if unknown := sorted(names - set(_FIELDS)):
        known = ", ".join(f"{{{name}}}" for name in _FIELDS)
        raise ValueError(f"{{{unknown[0]}}} is not one of {known}")
    return words if names else [*words, "{claim}", "{from}", "{to}"]


class Command:
    """It is split into words once. Values are put inside words, and no shell ever reads them."""

    def __init__(self, text: str) -> None:
        try:
            self._words = _words_of(text)
        except ValueError as error:
            raise InvalidInput(f"--exec: {error}.", field="--exec") from None
        self.interrupted: int | None = None
        self._process: subprocess.Popen[bytes] | None = None

    def run(self, claim: ClaimView) -> int:
        """The exit status, negative after a signal. Raises OSError if the command did not start."""
        assert claim.move is not None
        devices = msgspec.json.encode(claim.move.devices).decode()
        values = dict(
            zip(_FIELDS, (claim.name, claim.uuid, claim.host or "", claim.move.host, devices), strict=True)
        )
        words = [_PLACEHOLDER.sub(lambda found: values[found[1]], word) for word in self._words]
        for at, (word, template) in enumerate(zip(words, self._words, strict=True)):
            if word.startswith("-") and not template.startswith("-") and "--" not in self._words[:at]:
                raise OSError(f"{word!r} would be read as an option. Put -- before it in the command")
        environment = os.environ | {f"EARMARK_{name.upper()}": value for name, value in values.items()}
        sys.stdout.flush()
        # Standard output is kept for the report.
        self._process = subprocess.Popen(words, env=environment, stdout=2)
        if self.interrupted:
            self._process.send_signal(self.interrupted)
        return self._process.wait()

    @contextmanager
    def interruptible(self) -> Iterator[None]:
        """SIGINT and SIGTERM go to the running command, and no further one starts."""

        def interrupt(number: int, _: object) -> None:
            self.interrupted = number
            if self._process is not None:
                self._process.send_signal(number)

        before = {number: signal.signal(number, interrupt) for number in (signal.SIGINT, signal.SIGTERM)}
        try:
            yield
        finally:
            for number, handler in before.items():
                signal.signal(number, handler)


class Drain:
    """All of its state is in the ledger, so running it again carries on where it stopped."""

    def __init__(
        self,
        client: Client,
        hosts: list[str],
        command: Command,
        report: Callable[[Migration], None],
        cards: Sequence[str] = (),
    ) -> None:
        """With `cards`, only those of its one host are drained."""
        self._cards = list(cards)
        self._client = client
        self._hosts = hosts
        self._command = command
        self._report = report
        self._kept: list[str] = []
        self._refusals: list[str] = []

    def run(self, keep: list[str]) -> Plan:
        """Returns a plan for what is left."""
        # Every name first, so that a mistyped one stops the drain before it has changed anything.
        self._kept += [self._client.get_claim(name).uuid for name in keep]
        self._cordon()
        self._resume()
        only = {"cards": self._cards} if self._cards else {}
        while True:
            plan = self._client.plan({"goal": "drain", "hosts": self._hosts, "keep": self._kept, **only})
            ours = [move for move in plan.moves if move.owner == "native"]
            if not ours or self._command.interrupted:
                return plan
            for _, step in groupby(ours, lambda move: move.step):
                if self._command.interrupted or not self._take_step(next(step)):
                    break

    def _cordon(self) -> None:
        hosts = [self._client.get_host(name) for name in self._hosts]
        cards = [self._client.get_card(host.name, address) for host in hosts for address in self._cards]
        self._cards = [card.address for card in cards]
        for card in cards:
            self._client.update_card(card.host, card.address, state="cordoned")
        for host in () if cards else hosts:
            if host.state == "up" and host.owner == "native":
                self._client.update_host(host.name, state="cordoned")

    def _is_leaving(self, claim: ClaimView) -> bool:
        assert claim.move is not None
        if not self._cards:
            return claim.move.host not in self._hosts
        staying = claim.move.devices if claim.move.host == claim.host else []
        return claim.host in self._hosts and any(
            d.card in self._cards and d not in staying for d in claim.devices
        )

    def _resume(self) -> None:
        """Run the command again for the moves off these hosts that were left open."""
        claims = (claim for host in self._hosts for claim in self._client.claims(host=host))
        leaving = {c.move.id: c for c in claims if c.move and self._is_leaving(c)}
        for claim in leaving.values():
            assert claim.move is not None
            resizes = claim.move.resources != claim.resources
            members = [claim, *map(self._client.get_claim, claim.move.companions)]
            if not (resizes or self._command.interrupted or any(c.uuid in self._kept for c in members)):
                self._migrate(claim, resumed=True)

    def _take_step(self, move: PlannedMove) -> bool:
        """False if the rest of the plan no longer holds."""
        deadline = time.monotonic() + _CLEANING_SECONDS
        while not self._command.interrupted:
            try:
                if self._client.get_claim(move.uuid).host != move.source:
                    return False
                return self._migrate(self._client.move(move.uuid, {"host": move.to}), resumed=False)
            except (Conflict, NotFound, SearchLimit) as error:
                cleaning = isinstance(error, NoFit) and any(r.cause == "cleaning" for r in error.reasons)
                if not cleaning or time.monotonic() > deadline:
                    break
            time.sleep(0.5)
        self._refusals.append(move.uuid)
        if self._refusals.count(move.uuid) >= _REFUSALS_FOR_A_CLAIM:
            self._kept.append(move.uuid)
        return False

    def _migrate(self, leader: ClaimView, *, resumed: bool) -> bool:
        """Only a command that fails by itself, at the first try, shows that nothing has moved."""
        assert leader.move is not None
        claims = [leader, *map(self._client.get_claim, leader.move.companions)]
        outcome: Literal["moved", "reverted", "held"] = "moved"
        detail = ""
        for claim in (claim for claim in claims if claim.move is not None):
            try:
                status = self._command.run(claim)
                detail = f"The command for {claim.name} ended with status {status}." if status else ""
            except OSError as error:
                status = 1
                detail = f"The command for {claim.name} did not start: {error}."
            if status:
                certain = status > 0 and claim is leader and not (resumed or self._command.interrupted)
                outcome = "reverted" if certain else "held"
                break
        if outcome != "held":
            outcome = self._end(leader, confirm=outcome == "moved")
        for claim in (claim for claim in claims if claim.move is not None):
            self._kept += [claim.uuid] * (outcome != "moved")
            to = claim.move.host if claim.move else ""
            self._report(
                Migration(claim=claim.name, source=claim.host or "", to=to, outcome=outcome, detail=detail)
            )
        return outcome == "moved"

    def _end(self, leader: ClaimView, *, confirm: bool) -> Literal["moved", "reverted"]:
        """A host's hook, or the command itself, may have ended the move already."""
        try:
            claim = (self._client.confirm_move if confirm else self._client.revert_move)(leader.uuid)
        except NotFound:
            return "moved" if confirm else "reverted"
        except Conflict:
            claim = self._client.get_claim(leader.uuid)
        return "reverted" if (claim.host, claim.devices) == (leader.host, leader.devices) else "moved"

"""Carrying out moves: claim each one, run the operator's command, and confirm or revert."""

import time
from collections.abc import Callable, Iterable, Sequence
from itertools import groupby
from typing import Literal

import msgspec
from msgspec.structs import replace

from earmark.cli.common import err
from earmark.cli.printing import say
from earmark.cli.programs import Command, Programs
from earmark.client import Client
from earmark.core.wire.claims import ClaimView
from earmark.core.wire.plans import PlannedMove
from earmark.errors import Conflict, NoFit, NotFound, SearchLimit

Outcome = Literal["moved", "reverted", "held"]

_FIELDS = ("claim", "uuid", "from", "to", "devices", "state")
_REFUSALS_FOR_A_CLAIM = 3
# A move may need a device that the one before it freed, once the host's agent has cleaned it.
_CLEANING_SECONDS = 120
_NO_VM = "It has no VM yet, so no command was run."


class Migration(msgspec.Struct, kw_only=True):
    """A `held` move has both ends still claimed, because it is not known where the VM is."""

    claim: str
    source: str = msgspec.field(name="from")
    to: str
    outcome: Outcome
    detail: str = ""

    def __str__(self) -> str:
        return f"{self.claim}: {self.source} -> {self.to}: {self.outcome}. {self.detail}".strip()


def migration_command(flag: str, text: str) -> Command:
    return Command(flag, text, _FIELDS, ("claim", "from", "to"))


def warn_if_held(migration: Migration) -> None:
    if migration.outcome == "held":
        say(
            f"Both ends of {migration.claim} stay held. Run this again to retry, or see where it runs and "
            "give `earmark move` --confirm or --revert.",
            "yellow",
            err,
        )


class Mover:
    """All of its state is in the ledger. `kept` has the uuids of the claims that it is not to try again."""

    def __init__(
        self, client: Client, programs: Programs, command: Command, report: Callable[[Migration], None]
    ) -> None:
        self._client = client
        self._programs = programs
        self._command = command
        self._report = report
        self._refusals: list[str] = []
        self.kept: list[str] = []

    def keep(self, names: Iterable[str]) -> None:
        self.kept += [self._client.get_claim(name).uuid for name in names]

    def resume(self, hosts: Sequence[str], is_leaving: Callable[[ClaimView], bool]) -> None:
        """Run the command again for the moves off these hosts that were left open."""
        claims = (claim for host in hosts for claim in self._client.claims(host=host))
        leaving = {claim.move.id: claim for claim in claims if claim.move and is_leaving(claim)}
        for claim in leaving.values():
            assert claim.move is not None
            resizes = claim.move.resources != claim.resources
            is_kept = any(member.uuid in self.kept for member in self._with_companions(claim))
            if not (resizes or is_kept or self._programs.interrupted):
                self._migrate(claim, resumed=True)

    def follow(self, moves: Iterable[PlannedMove]) -> bool:
        """False if it stopped because the rest of the plan no longer holds."""
        return all(self._take_step(next(step)) for _, step in groupby(moves, lambda move: move.step))

    def _take_step(self, move: PlannedMove) -> bool:
        spec = {"host": move.to} | ({"relax_labels": move.relax_labels} if move.relax_labels else {})
        deadline = time.monotonic() + _CLEANING_SECONDS
        while not self._programs.interrupted:
            try:
                if self._client.get_claim(move.uuid).host != move.source:
                    return False
                return self._migrate(self._client.move(move.uuid, spec), resumed=False)
            except (Conflict, NotFound, SearchLimit) as error:
                cleaning = isinstance(error, NoFit) and any(r.cause == "cleaning" for r in error.reasons)
                if not cleaning or time.monotonic() > deadline:
                    break
            time.sleep(0.5)
        self._refusals.append(move.uuid)
        if self._refusals.count(move.uuid) >= _REFUSALS_FOR_A_CLAIM:
            self.kept.append(move.uuid)
        return False

    def _with_companions(self, leader: ClaimView) -> list[ClaimView]:
        assert leader.move is not None
        claims = [leader, *map(self._client.get_claim, leader.move.companions)]
        return [claim for claim in claims if claim.move is not None]

    def _migrate(self, leader: ClaimView, *, resumed: bool) -> bool:
        """A claim that is only held has no VM, unless it is started before the move is confirmed."""
        claims = self._with_companions(leader)
        migrated: set[str] = set()
        outcome: Outcome | None = None
        while outcome is None:
            started = [claim for claim in claims if claim.state != "held"]
            outcome, detail = self._run_for(started, migrated, resumed)
            if outcome != "held":
                outcome = self._end(leader, outcome == "moved", still_held=len(claims) - len(started))
            if outcome is None:
                claims = [replace(each, state=self._client.get_claim(each.uuid).state) for each in claims]
        for claim in claims:
            assert claim.move is not None
            if outcome != "moved":
                self.kept.append(claim.uuid)
            self._report(
                Migration(
                    claim=claim.name,
                    source=claim.host or "",
                    to=claim.move.host,
                    outcome=outcome,
                    detail=detail or ("" if claim.uuid in migrated else _NO_VM),
                )
            )
        return outcome == "moved"

    def _run_for(self, claims: list[ClaimView], migrated: set[str], resumed: bool) -> tuple[Outcome, str]:
        """Only a command that fails by itself, at the first try, shows that nothing has moved."""
        for claim in (claim for claim in claims if claim.uuid not in migrated):
            try:
                status = self._programs.run(self._command, _values_for(claim))
                detail = f"The command for {claim.name} ended with status {status}."
            except OSError as error:
                status = 1
                detail = f"The command for {claim.name} did not start: {error}."
            if status:
                is_certain = status > 0 and not (migrated or resumed or self._programs.were_signalled)
                return "reverted" if is_certain else "held", detail
            migrated.add(claim.uuid)
        return "moved", ""

    def _end(self, leader: ClaimView, confirm: bool, *, still_held: int) -> Outcome | None:
        """None if a claim has been started meanwhile. A hook, or the command, may have ended the move."""
        try:
            if confirm:
                claim = self._client.confirm_move(leader.uuid, still_held=still_held)
            else:
                claim = self._client.revert_move(leader.uuid)
        except NotFound:
            return "moved" if confirm else "reverted"
        except Conflict as error:
            claim = self._client.get_claim(leader.uuid)
            if error.code == "wrong_state" and claim.move is not None:
                return None
        return "reverted" if (claim.host, claim.devices) == (leader.host, leader.devices) else "moved"


def _values_for(claim: ClaimView) -> dict[str, str]:
    assert claim.move is not None
    return {
        "claim": claim.name,
        "uuid": claim.uuid,
        "from": claim.host or "",
        "to": claim.move.host,
        "devices": msgspec.json.encode(claim.move.devices).decode(),
        "state": claim.state if claim.parked_at is None else "parked",
    }

"""A rollout from start to end, one wave at a time."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

from msgspec.structs import replace

from earmark.cli.migrating import Migration, Mover, warn_if_held
from earmark.cli.programs import Command, Programs
from earmark.cli.rollout_progress import RolloutProgress
from earmark.cli.servicing import Procedure, Servicing
from earmark.client import Client
from earmark.core.wire.rollouts import BlockedHost, Wave, WavesSpec
from earmark.errors import SearchLimit

_NO_WAVE = (
    "No wave was found in the time that a plan has. Choose fewer hosts, or ask for no reserve with "
    "--survive none."
)


class Rollout:
    """Each wave is planned when its time comes, on the fleet as it then is."""

    def __init__(
        self,
        client: Client,
        progress: RolloutProgress,
        programs: Programs,
        procedure: Procedure,
        migrate: Command,
        spec: WavesSpec,
    ) -> None:
        self._client = client
        self._progress = progress
        self._programs = programs
        self._procedure = procedure
        self._servicing = Servicing(progress, programs, procedure)
        self._mover = Mover(client, programs, migrate, self._report)
        self._spec = spec
        self._notes: set[str] = set()

    def run(self, hosts: list[str], max_failures: int) -> list[BlockedHost]:
        """Returns the hosts that cannot be taken out, if only those are left."""
        progress = self._progress
        self._mover.keep(self._spec.keep)
        progress.take_over(hosts)
        self._for_each(self._servicing.resume, progress.at("updating", "checking"))
        if self._procedure.done_if is not None:
            self._for_each(self._servicing.skip_if_done, progress.at("waiting"))
        draining = progress.at("draining")
        self._mover.resume(draining, lambda claim: claim.host in draining)
        while progress.at("waiting", "draining"):
            if self._programs.interrupted or len(progress.failures) > max_failures:
                break
            wave, blocked = self._next_wave()
            for host in set(progress.at("draining")) - set(wave.hosts):
                progress.step(host, "waiting", remark="It cannot be taken out at present.")
            if not wave.hosts:
                return blocked
            self._take_out(wave)
        return []

    def _next_wave(self) -> tuple[Wave, list[BlockedHost]]:
        spec = replace(self._spec, rollout=self._progress.rollout, keep=self._mover.kept, max_waves=1)
        answer = self._client.waves(spec)
        if not answer.waves and not answer.complete:
            raise SearchLimit(_NO_WAVE)
        for note in answer.notes:
            if note not in self._notes:
                self._notes.add(note)
                self._progress.say(note)
        return next(iter(answer.waves), Wave(hosts=[], moves=[])), answer.blocked

    def _take_out(self, wave: Wave) -> None:
        """It returns early if the fleet has changed under the plan. The next starts from these hosts."""
        were_cordoned = set(wave.hosts) <= set(self._progress.at("draining"))
        self._progress.say(f"Next wave: {', '.join(wave.hosts)}")
        for host in wave.hosts:
            self._progress.step(host, "draining")
        if not self._mover.follow(wave.moves):
            return
        # A claim may have arrived between the plan and the cordon.
        if were_cordoned or not any(map(self._has_claims, wave.hosts)):
            self._for_each(self._servicing.begin, wave.hosts)

    def _has_claims(self, host: str) -> bool:
        return next(self._client.claims(host=host), None) is not None

    def _for_each(self, work: Callable[[str], None], hosts: Sequence[str]) -> None:
        """An error is raised only when the work on the other hosts has ended."""
        with ThreadPoolExecutor(self._spec.at_once) as pool:
            outcomes = [pool.submit(work, host) for host in hosts]
        for outcome in outcomes:
            outcome.result()

    def _report(self, migration: Migration) -> None:
        self._progress.say(str(migration), is_failure=migration.outcome != "moved")
        warn_if_held(migration)
        if migration.outcome != "moved" and migration.source in self._progress.at("draining"):
            self._progress.fail(migration.source, f"{migration.claim!r} was not migrated.")

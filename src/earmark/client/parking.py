"""Client methods for VMs that are stopped for a while."""

from earmark.client.calling import Calls
from earmark.core.wire import parking as wire
from earmark.core.wire.claims import ClaimView
from earmark.core.wire.queue import RequestView


class ParkingCalls(Calls):
    def park(self, name: str, *, force: bool = False, dry_run: bool = False) -> ClaimView:
        """Give back all but a stopped VM's disk. The claim keeps its name, uuid, host, groups and history."""
        return self._call(wire.PARK_CLAIM, {"force": force}, name=name, dry_run=dry_run)

    def resume(
        self, name: str, *, host: str | None = None, anywhere: bool = False, dry_run: bool = False
    ) -> ClaimView:
        """Take again what was given back, or raise NoFit. The devices are new, and so is their XML."""
        return self._call(wire.RESUME_CLAIM, {"host": host, "anywhere": anywhere}, name=name, dry_run=dry_run)

    def queue_resume(self, name: str, *, dry_run: bool = False) -> RequestView:
        """Wait in line to resume on its own host. The request is `finished` once the claim has resumed."""
        return self._call(wire.QUEUE_RESUME, name=name, dry_run=dry_run)

    def give_up(self, name: str) -> None:
        """Release a claim whose VM was stopped for an eviction. Conflict if the notice was taken back."""
        self._call(wire.GIVE_UP_CLAIM, name=name)

"""Client methods for claims. Wherever a claim already exists, `name` may also be its uuid."""

from collections.abc import Iterable, Iterator, Mapping

from earmark.client.calling import Calls, Data
from earmark.core.model import State
from earmark.core.wire import claims as wire
from earmark.core.wire.claims import ClaimSpec, ClaimView, EventView, MoveSpec, NamedClaimSpec


class ClaimCalls(Calls):
    def claim(self, name: str, spec: ClaimSpec | Data, *, dry_run: bool = False) -> ClaimView:
        """Take a host, amounts and exact devices, or raise NoFit. Asking the same again is harmless."""
        return self._call(wire.PUT_CLAIM, spec, name=name, dry_run=dry_run)

    def claim_all(self, specs: Iterable[NamedClaimSpec | Data], *, dry_run: bool = False) -> list[ClaimView]:
        """Place several claims together, all or none."""
        return self._call(wire.CLAIM_BATCH, {"claims": list(specs)}, dry_run=dry_run).claims

    def get_claim(self, name: str) -> ClaimView:
        return self._call(wire.GET_CLAIM, name=name)

    def claims(
        self,
        *,
        host: str | None = None,
        group: str | None = None,
        state: State | None = None,
        project: str | None = None,
        user: str | None = None,
        tag: str | None = None,
    ) -> Iterator[ClaimView]:
        """`tag` is KEY=VALUE, or KEY for any value."""
        query = {"host": host, "group": group, "state": state, "project": project, "user": user, "tag": tag}
        for page in self._pages(wire.LIST_CLAIMS, query):
            yield from page.claims

    def tag(self, name: str, tags: Mapping[str, str | None]) -> ClaimView:
        """Set these tags, and remove those given as None. The claim's other tags stay."""
        return self._call(wire.TAG_CLAIM, {"tags": tags}, name=name)

    def start(self, name: str) -> ClaimView:
        """Call this before starting the VM. From then on the claim cannot expire."""
        return self._call(wire.START_CLAIM, name=name)

    def confirm(self, name: str) -> ClaimView:
        return self._call(wire.CONFIRM_CLAIM, name=name)

    def abort(self, name: str) -> None:
        """Report a failed start. A claim that was never active is released; an active one is kept."""
        self._call(wire.ABORT_CLAIM, name=name)

    def release(self, name: str) -> None:
        self._call(wire.RELEASE_CLAIM, name=name)

    def move(self, name: str, spec: MoveSpec | Data | None = None, *, dry_run: bool = False) -> ClaimView:
        """Hold a destination as well as the source, until `confirm_move` or `revert_move`."""
        return self._call(wire.MOVE_CLAIM, spec or {}, name=name, dry_run=dry_run)

    def confirm_move(self, name: str, *, still_held: int = 0) -> ClaimView:
        """With `still_held`, it raises Conflict unless that many claims of the move are still held."""
        return self._call(wire.CONFIRM_MOVE, query={"still_held": still_held or None}, name=name)

    def revert_move(self, name: str) -> ClaimView:
        return self._call(wire.REVERT_MOVE, name=name)

    def join(
        self,
        name: str,
        group: str,
        *,
        partition: str | None = None,
        force: bool = False,
        dry_run: bool = False,
    ) -> ClaimView:
        """Add a claim to a group. With `force` it joins even where it breaks the rule, as a violation."""
        return self._call(
            wire.JOIN_GROUP, {"partition": partition, "force": force}, name=name, group=group, dry_run=dry_run
        )

    def leave(self, name: str, group: str) -> ClaimView:
        return self._call(wire.LEAVE_GROUP, name=name, group=group)

    def history(self, name: str) -> list[EventView]:
        """What happened to the claims that have had this name, oldest first, released ones included."""
        return self._call(wire.CLAIM_HISTORY, name=name).events

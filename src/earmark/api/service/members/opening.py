"""How a route is opened to members. One that is not opened here refuses them."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import msgspec
from msgspec.structs import replace

from earmark.api.service.dispatch import HANDLERS, MEMBER_HANDLERS, Call, Reply, handles
from earmark.api.service.members.member import Member
from earmark.core.actions import Turn
from earmark.core.wire.route import AnyRoute, BodyT, QueryT, Route
from earmark.errors import EarmarkError, Forbidden, NoFit, Reason
from earmark.ledger import Ledger

T = TypeVar("T")
CallT = TypeVar("CallT", bound=Call[Any, Any])


def open_to_members(
    route: Route[T, BodyT, QueryT],
    inward: Callable[[Member, Call[BodyT, QueryT]], Call[BodyT, QueryT]],
    outward: Callable[[Member, T], T] | None,
) -> None:
    """Serve members with the operators' handler, all within one turn.

    `inward` refuses what is not the member's, and puts full names in place of its own. `outward` makes the
    answer fit for it, and is None where the route has no answer. An error in either undoes the call.
    """

    @handles(route, MEMBER_HANDLERS)
    def serve(turn: Turn, call: Call[BodyT, QueryT]) -> Any:
        member = Member(turn.fleet, call.actor)
        checked = inward(member, call)
        with refusals_for(member, call):
            result = HANDLERS[route].handler(turn, checked)
        reply: Any = result if isinstance(result, Reply) else Reply(route.statuses[0], result)
        return Reply(reply.status, outward(member, reply.view) if outward else None)


def open_as_it_is(route: AnyRoute) -> None:
    """For a route that reads nothing of any project."""
    open_to_members(route, lambda member, call: call, lambda member, view: view)


def naming(call: CallT, **path: str) -> CallT:
    return call._replace(path=call.path | path)


def operators_only(what: str, field: str) -> Forbidden:
    return Forbidden(f"{field}: Only an operator may {what}.", field=field)


@contextmanager
def refusals_for(member: Member, call: Call[Any, Any]) -> Iterator[None]:
    """Reword whatever is refused within, for the member."""
    try:
        yield
    except EarmarkError as error:
        said = set(_words_in(msgspec.to_builtins([call.path, call.body, call.query])))
        error.detail = member.text(error.detail, said)
        error.args = (error.detail,)
        if isinstance(error, NoFit):
            error.hint = member.text(error.hint, said)
            if "override group" in error.hint.lower():
                error.hint += " Only an operator may override."
            error.reasons = [replace(r, detail=member.text(r.detail, said)) for r in error.reasons]
        raise


def reasons_for(member: Member, reasons: list[Reason]) -> list[Reason]:
    return [replace(reason, detail=member.text(reason.detail)) for reason in reasons]


def _words_in(data: object) -> Iterator[str]:
    if isinstance(data, str):
        yield data
    elif isinstance(data, dict | list | tuple):
        for each in data.items() if isinstance(data, dict) else data:
            yield from _words_in(each)


async def off_the_loop(ledger: Ledger, project: str, work: Callable[[], T]) -> T:
    return await ledger.fair.threads.run(project, lambda: ledger.around.aside(work))


async def member_now(ledger: Ledger, call: Call[Any, Any]) -> Member:
    """For a handler that works between turns. This is also where its token is checked."""
    return await ledger.submit(lambda turn: Member(turn.fleet, call.actor), call.actor)

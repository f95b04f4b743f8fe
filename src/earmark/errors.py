"""Refusals as typed values. Each one crosses HTTP as an RFC 9457 problem document and comes back the same."""

import difflib
from collections.abc import Collection, Iterable, Sequence
from http import HTTPStatus

import msgspec

_MOST_LISTED = 16


class Reason(msgspec.Struct, frozen=True):
    """Why some hosts cannot take a request. `hosts` names the first few of `count`."""

    cause: str
    detail: str
    count: int = 0
    hosts: tuple[str, ...] = ()


class QuotaExcess(msgspec.Struct, frozen=True):
    """`asked` more of `key` would take `used` past `limit`.

    `project` is the one whose limit that is. Without one, `used` is what all projects set aside, and `limit`
    is what the fleet has.
    """

    project: str | None
    key: str
    used: int | float
    asked: int | float
    limit: int | float


class Problem(msgspec.Struct, omit_defaults=True):
    """An error as it is sent. Programs branch on `code`; `detail` is for people."""

    type: str
    title: str
    status: int
    code: str
    detail: str
    field: str | None = None
    reasons: list[Reason] | None = None
    hint: str | None = None
    quota: QuotaExcess | None = None


class EarmarkError(Exception):
    """The base of every error that Earmark raises on purpose. The failed call changed nothing."""

    status = 500
    code = "internal_error"

    def __init__(self, detail: str, *, code: str | None = None, field: str | None = None) -> None:
        super().__init__(detail)
        self.detail = detail
        self.field = field
        if code is not None:
            self.code = code

    def problem(self) -> Problem:
        title = HTTPStatus(self.status).phrase
        return Problem("about:blank", title, self.status, self.code, self.detail, self.field)


class InvalidInput(EarmarkError):
    status = 400
    code = "invalid_input"


class Unauthorized(EarmarkError):
    status = 401
    code = "unauthorized"


class Forbidden(EarmarkError):
    status = 403
    code = "forbidden"


class NotFound(EarmarkError):
    status = 404
    code = "not_found"


class Conflict(EarmarkError):
    """The call is well formed, but the fleet's present state forbids it."""

    status = 409
    code = "conflict"


class NoFit(Conflict):
    """No host can take the request. `hint` is the smallest change found that would fit."""

    code = "no_fit"

    def __init__(self, detail: str, reasons: Iterable[Reason] = (), hint: str = "") -> None:
        super().__init__(detail)
        self.reasons = list(reasons)
        self.hint = hint

    def problem(self) -> Problem:
        return msgspec.structs.replace(super().problem(), reasons=self.reasons, hint=self.hint)


class OverQuota(Conflict):
    """A project's limit, or what is guaranteed to other projects, forbids it whatever room there is."""

    code = "over_quota"

    def __init__(self, detail: str, quota: QuotaExcess | None = None, hint: str = "") -> None:
        super().__init__(detail)
        self.quota = quota
        self.hint = hint

    @classmethod
    def of(cls, quota: QuotaExcess, hint: str = "") -> "OverQuota":
        key = quota.key
        if quota.project is not None:
            detail = (
                f"Project {quota.project!r} uses {quota.used} {key} of its limit of {quota.limit}, "
                f"so it cannot have {quota.asked} more."
            )
        else:
            detail = (
                f"Guarantees and firm claims set aside {quota.used} {key} of the fleet's {quota.limit}, "
                f"so {quota.asked} more cannot be held firmly."
            )
        return cls(detail, quota, hint)

    def problem(self) -> Problem:
        return msgspec.structs.replace(super().problem(), quota=self.quota, hint=self.hint or None)


class TooLarge(EarmarkError):
    status = 413
    code = "too_large"


class SearchLimit(EarmarkError):
    """The search ran out of steps. This says nothing about whether the request would fit."""

    status = 422
    code = "search_limit"


class TooManyCalls(EarmarkError):
    """A member's project has asked for more than its share of the server. Try again later."""

    status = 429
    code = "too_many_calls"


class Unavailable(EarmarkError):
    """Try again. With the code `outcome_unknown` a write may have landed: retry under the same key."""

    status = 503
    code = "unavailable"


_BY_STATUS: dict[int, type[EarmarkError]] = {
    kind.status: kind
    for kind in (
        InvalidInput,
        Unauthorized,
        Forbidden,
        NotFound,
        Conflict,
        TooLarge,
        TooManyCalls,
        Unavailable,
    )
}


def error_from(problem: Problem) -> EarmarkError:
    """Rebuild the exception that a problem document was made from."""
    if problem.code == NoFit.code:
        return NoFit(problem.detail, problem.reasons or (), problem.hint or "")
    if problem.code == OverQuota.code:
        return OverQuota(problem.detail, problem.quota, problem.hint or "")
    kind = SearchLimit if problem.code == SearchLimit.code else _BY_STATUS.get(problem.status, EarmarkError)
    error = kind(problem.detail, code=problem.code, field=problem.field)
    error.status = problem.status
    return error


def invalid_field(field: str, detail: str) -> InvalidInput:
    """An error that names its field both to people and to programs."""
    return InvalidInput(f"{field}: {detail}", field=field)


def listed(names: Sequence[str], conjunction: str) -> str:
    """Such as `a, b or c`. Only the first few of a long list are named."""
    if len(names) > _MOST_LISTED:
        names = [*names[:_MOST_LISTED], f"{len(names) - _MOST_LISTED} more"]
    return f"{', '.join(names[:-1])} {conjunction} {names[-1]}" if len(names) > 1 else "".join(names)


def unknown_key(key: str, known: Collection[str]) -> str:
    advice = did_you_mean(key, known) or f" The keys here are {', '.join(known)}."
    return f"Unknown key {key[:80]!r}.{advice}"


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """A sentence to append to an error about an unknown word, or nothing if no known word is close."""
    # difflib is quadratic, and a fleet may have a million names.
    by_folded = {name.casefold(): name for name, _ in zip(known, range(2000), strict=False)}
    close = difflib.get_close_matches(word[:200].casefold(), by_folded, n=1)
    return f" Did you mean {by_folded[close[0]]!r}?" if close else ""

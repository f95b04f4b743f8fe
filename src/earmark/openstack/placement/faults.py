"""Errors in Placement's form, and the choice of a media type."""

import html
from functools import lru_cache
from http import HTTPStatus

import msgspec

from earmark.api.http import JSON
from earmark.errors import EarmarkError
from earmark.openstack.placement import versions

_HTML = b"text/html"
_TEXT = b"text/plain"
# An error may quote the body, which may be megabytes long.
_DETAIL_LENGTH = 8000
# Stock Placement's web framework puts these before the cause, and Nova's tests match on them.
_OPENINGS = {
    400: "The server could not comply with the request since it is either malformed or otherwise incorrect.",
    403: "Access was denied to this resource.",
    404: "The resource could not be found.",
    409: "There was a conflict when trying to complete your request.",
}


class NotAcceptable(EarmarkError):
    status = 406


class UnsupportedMediaType(EarmarkError):
    status = 415


@lru_cache(maxsize=64)
def quality(accept: bytes, media_type: bytes) -> float:
    """How much an Accept header wants a type. One that is absent or malformed takes anything."""
    ranges = {}
    for entry in filter(bytes.strip, accept.lower().split(b",")):
        name, *parameters = (part.strip() for part in entry.split(b";"))
        try:
            ranges[name] = next((float(p[2:]) for p in parameters if p.startswith(b"q=")), 1.0)
        except ValueError:
            return 1.0
    if not ranges or any(name.count(b"/") != 1 for name in ranges):
        return 1.0
    return next(
        (ranges[n] for n in (media_type, media_type.split(b"/")[0] + b"/*", b"*/*") if n in ranges), 0.0
    )


def fault(
    error: EarmarkError, accept: bytes, version: int | None, request_id: str | None
) -> tuple[bytes, bytes]:
    """The body, and its media type. `version` is None until one has been agreed."""
    title = HTTPStatus(error.status).phrase
    # osc-placement shows only the last line, so the whole cause is on that one.
    detail = error.detail[:_DETAIL_LENGTH].replace("\r", "").replace("\n", " ")
    if error.status in _OPENINGS:
        detail = f"{_OPENINGS[error.status]}\n\n {detail}  "
    heading = f"{error.status} {title}"
    if quality(accept, _HTML) > quality(accept, JSON):
        page = (
            f"<!doctype html>\n<title>{heading}</title>\n<h1>{heading}</h1>\n<p>{html.escape(detail)}</p>\n"
        )
        return page.encode(errors="replace"), _HTML + b"; charset=UTF-8"
    if not quality(accept, JSON):
        return f"{heading}\n\n{detail}\n".encode(errors="replace"), _TEXT + b"; charset=UTF-8"
    entry: dict[str, object] = {"status": error.status, "title": title, "detail": detail}
    if version is not None and version >= versions.ERROR_CODES:
        entry["code"] = error.code if error.code.startswith("placement.") else "placement.undefined_code"
    if request_id is not None:
        entry["request_id"] = request_id
    if isinstance(error, versions.UnknownVersion):
        entry |= versions.RANGE
    return msgspec.json.encode({"errors": [entry]}), JSON

"""The server's log: one line for each record, as text or JSON, with the request's id and with no secret."""

import json
import logging
import re
from contextvars import ContextVar
from datetime import UTC, datetime
from typing import Any

from starlette.types import Scope

from earmark.server.options import LogFormat

# The request that the running task is answering.
request: ContextVar[Scope | None] = ContextVar("request", default=None)

# Nothing logs these on purpose, but a library's error may quote its input.
_SECRETS = re.compile(r"(?<=emk_)[\w-]{20,}|(?<=gAAAAA)[\w=-]{20,}|(?<=password=)[^\s&'\"]+")
_URL_PASSWORD = re.compile(r"(://[^/\s:@]*:)[^\s/]+@")
_BARE = re.compile(r"[\w./:{}@-]+", re.ASCII)


class Formatter(logging.Formatter):
    """A record's `fields`, given as `extra={"fields": {...}}`, follow its message."""

    def __init__(self, form: LogFormat) -> None:
        super().__init__()
        self._form = form

    def format(self, record: logging.LogRecord) -> str:
        when = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        fields: dict[str, Any] = {"request_id": (request.get() or {}).get("request_id")}
        fields |= getattr(record, "fields", {})
        fields = {
            key: _redacted(value) if isinstance(value, str) else value
            for key, value in fields.items()
            if value is not None
        }
        message = _redacted(record.getMessage())
        trace = _redacted(self.formatException(record.exc_info)) if record.exc_info else ""
        if self._form == "json":
            head = {
                "time": when,
                "level": record.levelname.lower(),
                "logger": record.name,
                "message": message,
            }
            return json.dumps(head | fields | ({"exception": trace} if trace else {}))
        pairs = "".join(f" {key}={_quoted(value)}" for key, value in fields.items())
        # Later lines are indented, so that text from a caller cannot pass for a record.
        lines = f"{when} {record.levelname} {message}{pairs}\n{trace}".splitlines()
        return "\n    ".join(lines)


def start_logging(form: LogFormat) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(Formatter(form))
    logging.basicConfig(level=logging.WARNING, handlers=[handler])
    logging.getLogger("earmark").setLevel(logging.INFO)
    logging.captureWarnings(True)


def _redacted(text: str) -> str:
    return _URL_PASSWORD.sub(r"\1***@", _SECRETS.sub("***", text))


def _quoted(value: object) -> str:
    return str(value) if _BARE.fullmatch(str(value)) else json.dumps(value)

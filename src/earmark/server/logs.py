"""The server's log: one line for each record, as text or JSON, with the request's id and with no secret."""

import json
import logging
import re
from contextvars import ContextVar
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

from starlette.types import Scope

from earmark.server.options import LogFormat, Options

if TYPE_CHECKING:
    from oslo_config import cfg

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
        fields = _fields(record)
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
        return _as_text(f"{when} {record.levelname} {message}", fields, trace)


def start_logging(options: Options) -> None:
    """As placement.conf says, unless --log-format is given. A log that cannot be opened stops nothing."""
    conf = options.conf
    logging.captureWarnings(True)
    failure = None
    if conf.oslo is not None and conf.oslo_logs and options.log_format is None:
        try:
            _start_oslo_logging(conf.oslo)
            return
        except Exception as error:  # oslo.log lets through whatever its handlers raise.
            failure = error
    handler = logging.StreamHandler()
    handler.setFormatter(Formatter(options.log_format or "text"))
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=failure is not None)
    logging.getLogger("earmark").setLevel(logging.DEBUG if conf.debug else logging.INFO)
    if failure is not None:
        logging.getLogger("earmark.server").error("Logging here, and not as configured: %s", failure)


def _start_oslo_logging(conf: "cfg.ConfigOpts") -> None:
    from oslo_log import log

    log.setup(conf, "placement", fix_eventlet=False)
    for logger in (logging.root, *logging.root.manager.loggerDict.values()):
        for handler in getattr(logger, "handlers", ()):
            handler.addFilter(_flatten)


def _flatten(record: logging.LogRecord) -> bool:
    """Put the fields and the traceback into the message, less secrets, before oslo.log formats it."""
    if not hasattr(record, "flattened"):
        trace = _redacted(logging.Formatter().formatException(record.exc_info)) if record.exc_info else ""
        message = _as_text(_redacted(record.getMessage()), _fields(record), trace)
        vars(record).update(msg=message, args=(), exc_info=None, fields={}, flattened=True)
    return True


def _fields(record: logging.LogRecord) -> dict[str, Any]:
    fields: dict[str, Any] = {"request_id": (request.get() or {}).get("request_id")}
    fields |= getattr(record, "fields", {})
    return {
        key: _redacted(value) if isinstance(value, str) else value
        for key, value in fields.items()
        if value is not None
    }


def _as_text(message: str, fields: dict[str, Any], trace: str) -> str:
    """Later lines are indented, so that text from a caller cannot pass for a record."""
    pairs = "".join(f" {key}={_quoted(value)}" for key, value in fields.items())
    return "\n    ".join(f"{message}{pairs}\n{trace}".splitlines())


def _redacted(text: str) -> str:
    return _URL_PASSWORD.sub(r"\1***@", _SECRETS.sub("***", text))


def _quoted(value: object) -> str:
    return str(value) if _BARE.fullmatch(str(value)) else json.dumps(value)

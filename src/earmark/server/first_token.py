"""The administrator's token that a new server starts with."""

import logging
import os
import tempfile
from contextlib import suppress
from pathlib import Path

from earmark.api.service.tokens import new_secret
from earmark.core.actions import SYSTEM, Turn
from earmark.core.actions.tokens import add_token, digest_of
from earmark.core.wire.tokens import TokenSpec
from earmark.errors import InvalidInput
from earmark.files.text import read_text
from earmark.ledger import Ledger

_log = logging.getLogger("earmark.server")
_SHORTEST_SECRET = 16


def default_token_file(ledger: Ledger) -> Path:
    address = ledger.store.backend.address
    return Path(f"{address.name}.token" if address.kind == "sqlite" else "earmark.token")


async def ensure_first_token(ledger: Ledger, path: Path) -> None:
    """If the database has no administrator, make one with the file's secret, writing the file if need be.

    The file comes first, so a crash cannot leave a token whose secret no one has.
    """

    def has_admin(turn: Turn) -> bool:
        return any(token.role == "admin" for token in turn.fleet.tokens.values())

    if await ledger.submit(has_admin, SYSTEM):
        return
    secret = _secret_at(path)

    def add(turn: Turn) -> None:
        if not has_admin(turn):
            taken = any(token.name == "admin" for token in turn.fleet.tokens.values())
            name = f"admin-{digest_of(secret)[:8]}" if taken else "admin"
            add_token(turn, TokenSpec(name=name, role="admin"), secret)

    await ledger.submit(add, SYSTEM)
    _log.info("The first admin token is in %s", path)


def _secret_at(path: Path) -> str:
    try:
        if not path.exists() or not path.stat().st_size:
            _create(path)
    except OSError as error:
        raise InvalidInput(f"Cannot use the token file {path}: {error}") from None
    secret = read_text(path).strip()
    if len(secret) < _SHORTEST_SECRET or not (secret.isascii() and secret.isprintable()):
        raise InvalidInput(
            f"{path} must hold one token of {_SHORTEST_SECRET} or more ASCII characters, or be absent."
        )
    return secret


def _create(path: Path) -> None:
    """Whole or not at all, with mode 0600. Of two servers that start together, one wins and both read it."""
    with tempfile.NamedTemporaryFile("w", dir=path.parent) as draft:
        draft.write(new_secret() + "\n")
        draft.flush()
        os.fsync(draft.fileno())
        if path.exists() and not path.stat().st_size:
            path.unlink(missing_ok=True)
        with suppress(FileExistsError):
            os.link(draft.name, path)

"""Keeping Python's cycle collector from stalling a large fleet."""

import gc

from earmark.ledger import Ledger

_FREEZE_SECONDS = 2.0
_THAW_SECONDS = 6 * 3600.0
# A batch makes thousands of objects that die with it, and need not be looked at.
_YOUNG_OBJECTS = 50_000


def keep_collections_short(ledger: Ledger) -> None:
    """Records never form cycles, so whatever survives a collection is frozen, and is not walked again.

    An object that was frozen while in use and later died in a cycle waits for the next thaw.
    """

    async def freeze() -> None:
        gc.collect()
        gc.freeze()

    async def thaw() -> None:
        gc.unfreeze()
        await freeze()

    gc.freeze()
    gc.set_threshold(_YOUNG_OBJECTS)
    gc.enable()
    ledger.every(_FREEZE_SECONDS, freeze)
    ledger.every(_THAW_SECONDS, thaw)

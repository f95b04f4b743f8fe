"""Keeping Python's cycle collector from stalling a large fleet."""

import gc
import sys

from earmark.ledger import Ledger

_LOOK_SECONDS = 1.0
_LONG_COLLECTION_SECONDS = 0.01
_THAW_SECONDS = 24 * 3600.0
_GROWTH_BEFORE_THAW = 1.25
# A batch makes thousands of objects that die with it, and need not be looked at.
_YOUNG_OBJECTS = 20_000


def keep_collections_short(ledger: Ledger) -> None:
    """Records never form cycles, so once many objects have survived they are frozen, and not walked again.

    An object that was frozen while in use and later died in a cycle waits for the next thaw. That walks the
    whole fleet, so it is left out for as long as memory does not grow.
    """
    blocks = sys.getallocatedblocks()

    async def freeze() -> None:
        # They are timed and not counted: `gc.get_objects` breaks a tuple that another thread is building.
        began = ledger.around.time_worked()
        gc.collect()
        if ledger.around.time_worked() - began > _LONG_COLLECTION_SECONDS:
            gc.freeze()

    async def thaw() -> None:
        nonlocal blocks
        if sys.getallocatedblocks() > _GROWTH_BEFORE_THAW * blocks:
            gc.unfreeze()
            await freeze()
            blocks = sys.getallocatedblocks()

    gc.freeze()
    gc.set_threshold(_YOUNG_OBJECTS)
    gc.enable()
    ledger.every(_LOOK_SECONDS, freeze)
    ledger.every(_THAW_SECONDS, thaw)

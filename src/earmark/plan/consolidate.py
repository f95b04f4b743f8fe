"""The goal `consolidate`: empty whole hosts, those that take the fewest moves first."""

import numpy as np

from earmark.model import Site
from earmark.plan import sizes
from earmark.plan.breakage import Standard
from earmark.plan.evacuation import evacuate
from earmark.plan.sandbox import Sandbox
from earmark.search import HostIndex
from earmark.search.index import Mask

_TRIES_FOR_A_HOST = 1500
# In a larger one, most hosts that resist the first attempt are not worth another.
_SMALL_FLEET = 200


def consolidate(box: Sandbox, scope: Mask, most: int) -> bool:
    """No claim moves twice, or to an empty host, and no soft rule is broken. False if a limit stopped it."""
    start, index, complete = box.mark(), box.index, True
    index.refresh()
    counts, loads = index.column(_claim_count).copy(), index.column(sizes.load).copy()
    in_use, receivers = scope & (counts > 0), set[str]()
    for row in np.lexsort((loads, counts)):
        site = index.site(int(row)) if in_use[row] else None
        if site is None or site.uuid in receivers or site.host.state == "down":
            continue
        if box.moves_since(start) + counts[row] > most or box.tries_left <= 0:
            return False
        mark, residents = box.mark(), box.residents(site.uuid)
        if not residents or any(map(box.pinned_by, residents)):
            continue
        standard, emptied = Standard(box.fleet, residents), None
        with box.allowance(_TRIES_FOR_A_HOST):
            emptied = not evacuate(box, [site.uuid], in_use, "best-fit", thorough=len(index) < _SMALL_FLEET)
        hops = [hop for step in box.steps[mark.steps :] for hop in step]
        if emptied and standard.holds() and all(hop.source == site.uuid for hop in hops):
            in_use[row] = False
            receivers.update(hop.target for hop in hops)
        else:
            box.undo(mark)
            complete = complete and emptied is not None
    return complete


def _claim_count(index: HostIndex, site: Site) -> float:
    return len(index.fleet.claims_on(site.uuid))

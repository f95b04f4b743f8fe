"""The goal `consolidate`: empty whole hosts, those that take the fewest moves first."""

import numpy as np

from earmark.core.index import HostIndex
from earmark.core.index.hosts import Mask
from earmark.core.model import Host
from earmark.core.plan import sizes
from earmark.core.plan.breakage import GroupBaseline
from earmark.core.plan.evacuation import evacuate
from earmark.core.plan.sandbox import Sandbox
from earmark.core.rules.held.moments import holds_on

_TRIES_FOR_A_HOST = 1500
# In a larger one, most hosts that resist the first attempt are not worth another.
_SMALL_FLEET = 200


def consolidate(box: Sandbox, scope: Mask, most: int) -> bool:
    """No claim moves twice, or to an empty host, and no soft rule is broken. False if a limit stopped it."""
    start = box.mark()
    index = box.index
    complete = True
    counts = index.column(_claim_count).copy()
    loads = index.column(sizes.load).copy()
    in_use = scope & (counts > 0)
    receivers = set[str]()
    for row in np.lexsort((loads, counts)):
        host = index.host(int(row)) if in_use[row] else None
        if host is None or host.uuid in receivers or host.record.state == "down":
            continue
        # A host is emptied to be switched off, which its bookings would not survive.
        if any(hold.purpose != "first" for hold in holds_on(box.fleet, host.uuid)):
            continue
        if box.moves_since(start) + counts[row] > most or box.tries_left <= 0:
            return False
        mark = box.mark()
        residents = box.residents(host.uuid)
        if not residents or any(map(box.pinned_by, residents)):
            continue
        baseline = GroupBaseline(box.fleet, residents)
        emptied = None
        with box.at_most(_TRIES_FOR_A_HOST):
            emptied = not evacuate(box, [host.uuid], in_use, "best-fit", thorough=len(index) < _SMALL_FLEET)
        hops = [hop for step in box.steps[mark.steps :] for hop in step]
        if emptied and baseline.holds() and all(hop.source == host.uuid for hop in hops):
            in_use[row] = False
            receivers.update(hop.target for hop in hops)
        else:
            box.undo(mark)
            complete = complete and emptied is not None
    return complete


def _claim_count(index: HostIndex, host: Host) -> float:
    return len(index.fleet.claims_on(host.uuid))

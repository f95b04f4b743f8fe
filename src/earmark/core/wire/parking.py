"""The claims of stopped VMs on the wire: parking, resuming, and giving up after an eviction."""

from earmark.core.wire.claims import ClaimView
from earmark.core.wire.fields import Body, Name
from earmark.core.wire.queue import RequestView
from earmark.core.wire.route import ADMIN, ADMIN_OR_HOST, Route


class ParkSpec(Body, kw_only=True):
    """With `force`, it is parked though the host's agent last saw its VM running."""

    force: bool = False


class ResumeSpec(Body, kw_only=True):
    """It resumes on its own host, unless `host` names another or `anywhere` leaves the choice open."""

    host: Name | None = None
    anywhere: bool = False


_CLAIM = "/v1/claims/{name}"
PARK_CLAIM = Route(
    "POST",
    f"{_CLAIM}/park",
    "Give back all but the disk of a stopped VM, and keep its claim",
    ADMIN,
    ClaimView,
    body=ParkSpec,
    previewable=True,
)
RESUME_CLAIM = Route(
    "POST",
    f"{_CLAIM}/resume",
    "Take again what a parked claim gave back",
    ADMIN,
    ClaimView,
    body=ResumeSpec,
    previewable=True,
)
QUEUE_RESUME = Route(
    "POST",
    f"{_CLAIM}/resume/queue",
    "Make a request that resumes a parked claim on its host, once there is room",
    ADMIN,
    RequestView,
    statuses=(201, 200),
    previewable=True,
)
GIVE_UP_CLAIM = Route(
    "POST",
    f"{_CLAIM}/give-up",
    "Release a claim, only if it is still under a notice of eviction",
    ADMIN_OR_HOST,
    type(None),
    statuses=(204,),
)

"""What a host's agent and the server tell each other."""

from typing import Annotated

from msgspec import Meta

from earmark import limits
from earmark.core.model import Device, Evidence, HostState, Mode, Remnant, State
from earmark.core.model.topology import PageCount
from earmark.core.wire.catalogue import Start
from earmark.core.wire.claims import ClaimList
from earmark.core.wire.fields import Body, Name, Owner, Resources, Text, Uuid, View, Wait
from earmark.core.wire.hosts import CardSpec, HostSpec
from earmark.core.wire.route import ADMIN, ADMIN_OR_HOST, READERS_OR_HOST, Route
from earmark.core.wire.topology import CpuList, GuestView


class Notice(View, kw_only=True):
    """A claim is to be given up by `deadline`, in seconds since 1970."""

    why: str
    deadline: float


class ClaimOrder(View, kw_only=True):
    """A claim's devices here: `home` if it lives on this host, `incoming` if it is moving to it.

    `guests` has the rest of what its domain is to have, for each of those in turn.
    """

    uuid: str
    name: str
    state: State
    moving: bool
    home: list[Device] | None
    incoming: list[Device] | None
    parked: bool = False
    eviction: Notice | None = None
    guests: list[GuestView] = []

    @property
    def devices(self) -> list[Device]:
        return list(dict.fromkeys([*(self.home or ()), *(self.incoming or ())]))


class Orders(View, kw_only=True):
    """All that the books say of one host's devices. `version` changes when anything else here does.

    `owner` is null for a host that the server does not know. `modes` has the modes that operators ordered.
    """

    version: str = ""
    owner: Owner | None = None
    state: HostState = "up"
    boot_id: str | None = None
    silent: bool = False
    reconciling: bool = False
    cards: list[CardSpec] = []
    claims: list[ClaimOrder] = []
    remnants: list[Remnant] = []
    iommu_groups: tuple[tuple[str, ...], ...] = ()
    modes: dict[str, Mode] = {}
    dedicated_cpus: str = ""
    busy_cpus: str = ""
    busy_pages: tuple[PageCount, ...] = ()


class OrdersQuery(Body, kw_only=True):
    """Wait up to `wait` seconds for a version other than `after`. `alive` makes the call a heartbeat."""

    after: Text | None = None
    wait: Wait = 0
    alive: bool = False


class ExactDevice(Body, kw_only=True):
    profile: Name
    card: Name
    uuid: Uuid
    address: Name | None = None
    start: Start | None = None


_MANY = Meta(max_length=limits.DEVICES_IN_HOST)
_BY_CARD = Meta(max_length=limits.CARDS_IN_HOST)
FAULTS_OF_CARD = 16


class Report(Body, kw_only=True):
    """What an agent found, and what it did about the orders with this `version`.

    Without `hardware`, the host stays as it is booked. `waiting` says why it must take nothing new yet.
    `cleaning` and `quarantined` give the reason that each released device is still there, and
    `foreign_users` says who uses a `foreign` device, where that is known.
    By card, `faults` lists what has gone wrong in this boot, and `unavailable` why it cannot be used now.
    `busy_cpus` are dedicated CPUs on which a domain runs with no claim to them. `idle_cpus` are those that
    the orders call busy, and on which none does. `busy_pages` are huge pages that are in use with no claim to
    them. They take the place of `checked_pages`, which are those that the orders called busy.
    """

    boot_id: Name
    sequence: Annotated[int, Meta(ge=0, le=2**62)]
    version: Text
    hardware: HostSpec | None = None
    evidence: Evidence | None = None
    waiting: Text = ""
    cleaned: Annotated[list[Uuid], _MANY] = []
    cleaning: Annotated[dict[Uuid, Text], _MANY] = {}
    quarantined: Annotated[dict[Uuid, Text], _MANY] = {}
    foreign: Annotated[list[ExactDevice], _MANY] = []
    foreign_users: Annotated[dict[Uuid, Text], _MANY] = {}
    faults: Annotated[dict[Name, Annotated[list[Text], Meta(max_length=FAULTS_OF_CARD)]], _BY_CARD] = {}
    unavailable: Annotated[dict[Name, Text], _BY_CARD] = {}
    busy_cpus: CpuList = ""
    idle_cpus: CpuList = ""
    busy_pages: Annotated[tuple[PageCount, ...], _MANY] = ()
    checked_pages: Annotated[tuple[PageCount, ...], _MANY] = ()


class Adoptee(Body, kw_only=True):
    """A VM that already exists. `domain` is its libvirt UUID."""

    name: Name
    domain: Uuid
    resources: Resources
    devices: Annotated[list[ExactDevice], Meta(max_length=limits.DEVICES_IN_CLAIM)] = []


class AdoptSpec(Body, kw_only=True):
    claims: Annotated[list[Adoptee], Meta(min_length=1, max_length=limits.BATCH_CLAIMS)]


_HOST = "/v1/hosts/{name}"
GET_ORDERS = Route(
    "GET",
    f"{_HOST}/orders",
    "Follow a host's claims and released devices, by long poll",
    ADMIN_OR_HOST,
    Orders,
    query=OrdersQuery,
)
REPORT = Route(
    "POST",
    f"{_HOST}/report",
    "Say what is on a host",
    ADMIN_OR_HOST,
    type(None),
    body=Report,
    most_values=limits.REPORT_VALUES,
    statuses=(204,),
)
GET_EVIDENCE = Route("GET", f"{_HOST}/evidence", "Which domain holds which device", READERS_OR_HOST, Evidence)
ADOPT = Route(
    "POST",
    f"{_HOST}/adopt",
    "Make active claims for VMs that already exist",
    ADMIN,
    ClaimList,
    body=AdoptSpec,
    most_values=limits.LISTED_VALUES,
    previewable=True,
)

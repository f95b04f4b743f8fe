"""What was read from an OpenStack cloud. None stands for a fact that could not be read."""

from dataclasses import dataclass, field

import msgspec

from earmark.core.model import Allocations, Evidence, Group, Part, Provider, Value

# One provider's uuid, or one for each request group.
PortBinding = str | dict[str, str] | None

_CLOSED = frozenset({"cancelled", "completed", "confirmed", "done", "error", "failed", "reverted"})


class Flavor(Value, frozen=True):
    """As it was when the server was built. Sizes are Nova's: MiB for `ram` and `swap`, GiB for the rest."""

    name: str
    vcpus: int
    ram: int
    disk: int = 0
    ephemeral: int = 0
    swap: int = 0
    specs: tuple[tuple[str, str], ...] = ()


class Image(Value, frozen=True):
    """Only Nova's copy is `original`: Glance's and Cinder's may have been edited since the boot."""

    properties: tuple[tuple[str, str], ...] = ()
    original: bool = False


class Server(Value, frozen=True):
    """`state` is Nova's vm_state, and `updated` is in seconds since 1970."""

    uuid: str
    name: str = ""
    project: str = ""
    user: str = ""
    host: str | None = None
    node: str | None = None
    state: str = "active"
    task: str | None = None
    updated: float = 0.0
    flavor: Flavor | None = None
    image: Image | None = None
    on_volume: bool | None = False
    networked: bool = False


class Migration(Value, frozen=True):
    """`source` and `destination` are node names."""

    uuid: str
    server: str
    type: str
    status: str
    source: str | None = None
    destination: str | None = None

    @property
    def open(self) -> bool:
        return self.status not in _CLOSED


class Port(Value, frozen=True):
    """A port that asks for resources. A `grouped` one is bound by group; otherwise it has one part."""

    uuid: str
    parts: tuple[Part, ...] = ()
    same_subtree: tuple[str, ...] = ()
    grouped: bool = False
    binding: PortBinding = None
    device_profile: str | None = None


class Accelerator(Value, frozen=True):
    """A bound Cyborg request: one device, for one group of a device profile. `address` is a PCI address."""

    uuid: str
    profile: str
    group: int
    provider: str
    address: str | None = None


class Consumer(Value, frozen=True):
    """One that does not exist has no `generation`. A provider's listing shows no owner and no type."""

    uuid: str
    allocations: Allocations = msgspec.field(default_factory=dict)
    generation: int | None = None
    project: str | None = None
    user: str | None = None
    type: str | None = None


@dataclass
class Cloud:
    """The `whole` cloud, or the part of it around a few servers. Ports and accelerators go by server.

    `absent` holds the uuids that Nova, asked for each, denies knowing. `unsettled` says why a server or
    consumer cannot be judged now. `gaps` lists what could not be seen: while there is one, nothing is freed.
    """

    whole: bool = False
    providers: dict[str, Provider] = field(default_factory=dict)
    nodes: dict[str, str] = field(default_factory=dict)  # node name -> root provider
    servers: dict[str, Server] = field(default_factory=dict)
    consumers: dict[str, Consumer] = field(default_factory=dict)
    migrations: list[Migration] = field(default_factory=list)  # the newest first
    ports: dict[str, list[Port]] | None = field(default_factory=dict)
    skip_ports: bool = False
    accelerators: dict[str, list[Accelerator]] | None = field(default_factory=dict)
    device_profiles: dict[str, list[dict[str, str]]] = field(default_factory=dict)
    groups: list[tuple[Group, list[str]]] = field(default_factory=list)
    evidence: list[Evidence] = field(default_factory=list)
    absent: set[str] = field(default_factory=set)
    unsettled: dict[str, str] = field(default_factory=dict)
    gaps: list[str] = field(default_factory=list)
    preferred: frozenset[str] = frozenset()  # providers, by name or uuid, that the operator vouches for

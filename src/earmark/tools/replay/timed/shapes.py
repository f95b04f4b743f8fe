"""What a job asks of the fleet: one VM, or a gang of them if it is larger than a host."""

from collections import Counter
from collections.abc import Mapping

from earmark import limits
from earmark.core.cards.states import geometries
from earmark.core.model import Fleet, Host
from earmark.core.wire.apply import NamedHostSpec
from earmark.core.wire.hosts import CardSpec
from earmark.errors import InvalidInput, did_you_mean
from earmark.tools.replay.timed.jobs import JobLog, Unit

_GPUS_IN_HOST = 8
_MODEL = "A100-80GB"


def plain_hosts(log: JobLog, size: int | None) -> list[NamedHostSpec]:
    """For a replay that is given no hosts: `size` processors in one machine, or GPUs on hosts of eight."""
    size = size or log.machine
    if size is None:
        raise InvalidInput(
            "The log does not say how large its fleet is. Name a file of hosts, or give --size."
        )
    if log.unit == "VCPU":
        return [NamedHostSpec(name="machine", resources={"VCPU": size})]
    if size > limits.ADDED_HOSTS * _GPUS_IN_HOST:
        raise InvalidInput(f"--size: Expected at most {limits.ADDED_HOSTS * _GPUS_IN_HOST:,} GPUs.")
    return [
        NamedHostSpec(name=f"host-{at:05}", resources={}, cards=_cards(count))
        for at, count in enumerate(_split(size, _GPUS_IN_HOST))
    ]


def _cards(count: int) -> list[CardSpec]:
    return [
        CardSpec(address=f"0000:{bus + 1:02x}:00.0", model=_MODEL, mode="passthrough") for bus in range(count)
    ]


def _split(size: int, most: int) -> list[int]:
    whole, rest = divmod(size, most)
    return [most] * whole + [rest] * bool(rest)


class Shapes:
    """A job's GPU is one device of `profile`, which is by default the fleet's commonest whole card."""

    def __init__(self, fleet: Fleet, unit: Unit, profile: str | None) -> None:
        if unit == "VCPU" and profile is not None:
            raise InvalidInput("--gpu goes with a log that counts GPUs, and this one counts processors.")
        hosts = [host for host in fleet.hosts() if host.closed is None]
        if unit == "GPU":
            offers = [_devices_of(fleet, host) for host in hosts]
            self._profile: str | None = _chosen(profile, hosts, offers)
            sizes = [offer.get(self._profile, 0) for offer in offers]
        else:
            self._profile = None
            sizes = list(map(_processors_of, hosts))
        self.capacity = sum(sizes)
        if not self.capacity:
            raise InvalidInput("The log counts processors, and no host that is up has any VCPU.")
        self._largest_vm = _commonest(sizes)
        if unit == "GPU":
            self._largest_vm = min(self._largest_vm, limits.DEVICES_IN_CLAIM)

    def claims(self, size: int) -> list[dict[str, object]]:
        return [self._claim(each) for each in _split(size, self._largest_vm)]

    def _claim(self, size: int) -> dict[str, object]:
        if self._profile is None:
            return {"resources": {"VCPU": size}}
        return {"devices": [{"profile": self._profile, "count": size}]}


def _processors_of(host: Host) -> int:
    return sum(p.inventories["VCPU"].capacity for p in host.providers if "VCPU" in p.inventories)


def _devices_of(fleet: Fleet, host: Host) -> Mapping[str, int]:
    offer = Counter[str]()
    for geometry in geometries(fleet, host):
        offer.update({profile: cut.most for profile, cut in geometry.cuts.items() if cut.most})
    return offer


def _chosen(profile: str | None, hosts: list[Host], offers: list[Mapping[str, int]]) -> str:
    known = {name: None for offer in offers for name in offer}
    if profile is not None:
        if profile not in known:
            raise InvalidInput(f"--gpu: No host offers {profile!r}.{did_you_mean(profile, known)}")
        return profile
    whole = Counter(card.model for host in hosts for card in host.cards if card.mode == "passthrough")
    for model, _ in whole.most_common():
        if model in known:
            return model
    advice = f"Say with --gpu which profile a job's GPU is, such as {next(iter(known))}." if known else ""
    raise InvalidInput(f"The log counts GPUs, and no host that is up has a whole card. {advice}".rstrip())


def _commonest(sizes: list[int]) -> int:
    """The size of host that has the most of the fleet."""
    hosts = Counter(sizes)
    return max(hosts, key=lambda size: (size * hosts[size], size))

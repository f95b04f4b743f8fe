"""Makes one repair: the journal first, then the ports, then the allocations."""

from typing import Protocol

from earmark.core import rules
from earmark.core.model import Fleet
from earmark.openstack.heal import neutron
from earmark.openstack.heal.api import Api, CloudError
from earmark.openstack.heal.journal import Journal
from earmark.openstack.heal.reader import Reader
from earmark.openstack.reconcile.cloud import Consumer
from earmark.openstack.reconcile.findings import Rebind, Repair
from earmark.openstack.reconcile.openstack import as_claim

NEEDS_SERVICE_ROLE = (
    "From Neutron 24, writing a port's binding needs the role `service`. Give it with "
    "`openstack role add --user USER --project PROJECT service`, or heal with --skip-port-allocations."
)


class Stuck(CloudError):
    """A port was changed and could not be changed back."""


class Writer(Protocol):
    def may_rebind(self, port: str) -> bool:
        """False if Neutron would refuse to write this port's binding. Nothing is changed."""

    def make(self, servers: list[str], repair: Repair) -> None:
        """Make all of the repair, or raise CloudError. A lack of room has the `answer` 409."""


def same(one: Consumer, other: Consumer) -> bool:
    if one.allocations != other.allocations:
        return False
    return not one.allocations or (one.project, one.user) == (other.project, other.user)


def _has_service_role(api: Api) -> bool:
    return "service" in (api.roles() or ())


class CloudWriter:
    def __init__(self, reader: Reader, journal: Journal) -> None:
        self._api = reader.api
        self._placement = reader.placement
        self._journal = journal

    def may_rebind(self, port: str) -> bool:
        # An older Neutron, or one with the old policy defaults, is content with an administrator.
        return _has_service_role(self._api) or not neutron.refuses_bindings(self._api, port)

    def make(self, servers: list[str], repair: Repair) -> None:
        self._journal.intend(servers, repair)
        touched: list[Rebind] = []
        try:
            for rebind in repair.rebinds:
                touched.append(rebind)
                neutron.rebind(self._api, rebind.port.uuid, rebind.port.binding, rebind.after)
            if repair.writes:
                self._placement.write(repair.writes)
        except CloudError as error:
            unsure = error.answer is None or error.answer >= 500
            if not (unsure and error.service == "placement" and self._has_landed(repair)):
                if not unsure and error.service == "network":
                    touched.pop()
                self._roll_back(touched, error)
                # A write that timed out may still land, so the journal leaves that question open.
                if not unsure:
                    self._journal.conclude(made=False)
                raise
        self._journal.conclude(made=True)

    def _has_landed(self, repair: Repair) -> bool:
        try:
            return all(same(self._placement.consumer(w.after.uuid), w.after) for w in repair.writes)
        except CloudError:
            return False

    def _roll_back(self, touched: list[Rebind], cause: CloudError) -> None:
        stuck = []
        for rebind in reversed(touched):
            try:
                if neutron.binding_of(self._api, rebind.port.uuid) == rebind.after:
                    neutron.rebind(self._api, rebind.port.uuid, rebind.after, rebind.port.binding)
            except CloudError:
                stuck.append(rebind.port.uuid)
        if stuck:
            advice = f"Run `earmark heal --undo {self._journal.path}`."
            raise Stuck("network", f"{cause} The ports {', '.join(stuck)} could not be put back. {advice}")


class Rehearsal:
    """A dry run's writer. It keeps a copy of the providers that it meets, to say what would not fit."""

    def __init__(self, reader: Reader) -> None:
        self._reader = reader
        self._fleet = Fleet()

    def may_rebind(self, port: str) -> bool:
        if self._reader.api.roles() is not None and not _has_service_role(self._reader.api):
            self._reader.warnings.append(f"Ports would be written. {NEEDS_SERVICE_ROLE}")
        return True

    def make(self, servers: list[str], repair: Repair) -> None:
        for write in repair.writes:
            self._learn([*write.before.allocations, *write.after.allocations])
        if breach := rules.take(self._fleet, [as_claim(w.after) for w in repair.writes], kind="relabel"):
            raise CloudError("placement", f"Placement would refuse it: {breach.detail}", 409)

    def _learn(self, uuids: list[str]) -> None:
        fleet = self._fleet
        for uuid in uuids:
            if uuid in fleet.providers:
                continue
            tree = self._reader.tree(uuid)
            for provider in tree:
                fleet.put(provider)
            for consumer in self._reader.consumers_on(tree).values():
                known = fleet.claims[consumer.uuid].charges if consumer.uuid in fleet.claims else {}
                fleet.put(as_claim(Consumer(consumer.uuid, known | consumer.allocations)))

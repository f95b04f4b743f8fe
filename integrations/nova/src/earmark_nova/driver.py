"""Nova's libvirt driver, with each mdev earmarked for its instance and VFs counted by card."""

import contextlib
from collections.abc import Iterator
from typing import Any

from keystoneauth1 import exceptions as keystone_errors
from nova import context as nova_context
from nova import exception, version
from nova.virt.libvirt import driver as stock
from oslo_log import log

from earmark_nova import cards, expectations
from earmark_nova.earmarks import Earmarks

LOG = log.getLogger(__name__)
NO_ANSWER = (exception.NovaException, keystone_errors.ClientException)

expectations.check(stock.LibvirtDriver, version.version_string())


class LibvirtDriver(stock.LibvirtDriver):
    """Nova takes an mdev for free unless a domain lists it, and defines a domain long after choosing."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        self._earmarks = Earmarks()
        self._providers: dict[str, str] = {}  # device -> the uuid of its provider, as last seen
        super().__init__(*args, **kwargs)

    # Operations that choose mdevs, and keep them until a domain or a live migration's claim has them.

    def spawn(self, context: Any, instance: Any, *args: Any, **kwargs: Any) -> Any:
        with self._arriving(instance):
            return super().spawn(context, instance, *args, **kwargs)

    def finish_migration(self, context: Any, migration: Any, instance: Any, *args: Any, **kwargs: Any) -> Any:
        with self._arriving(instance):
            return super().finish_migration(context, migration, instance, *args, **kwargs)

    def check_source_migrate_data_at_dest(self, ctxt: Any, instance: Any, *args: Any, **kwargs: Any) -> Any:
        with self._arriving(instance):
            return super().check_source_migrate_data_at_dest(ctxt, instance, *args, **kwargs)

    @contextlib.contextmanager
    def _arriving(self, instance: Any) -> Iterator[None]:
        self.instance_claimed_mdevs.pop(instance.uuid, None)  # left by an earlier try to migrate it here
        with self._earmarks.during(instance.uuid):
            yield

    # Operations that take a domain down and define it again.

    def _hard_reboot(self, context: Any, instance: Any, *args: Any, **kwargs: Any) -> Any:
        with self._redefining(context, instance):
            return super()._hard_reboot(context, instance, *args, **kwargs)

    def finish_revert_migration(self, context: Any, instance: Any, *args: Any, **kwargs: Any) -> Any:
        with self._redefining(context, instance):
            return super().finish_revert_migration(context, instance, *args, **kwargs)

    def rescue(self, context: Any, instance: Any, *args: Any, **kwargs: Any) -> Any:
        with self._redefining(context, instance):
            return super().rescue(context, instance, *args, **kwargs)

    def unrescue(self, context: Any, instance: Any, *args: Any, **kwargs: Any) -> Any:
        with self._redefining(context, instance):
            return super().unrescue(context, instance, *args, **kwargs)

    @contextlib.contextmanager
    def _redefining(self, context: Any, instance: Any) -> Iterator[None]:
        """Keep the domain's mdevs. If it is gone, as when a same-host resize is reverted, choose anew."""
        with self._earmarks.during(instance.uuid):
            if self.supported_vgpu_types:
                with self._earmarks.lock:
                    own = self._get_all_assigned_mediated_devices(instance)
                    self._earmarks.add(own)
                if not own and self.provider_tree is not None and not self.instance_exists(instance):
                    self._allocate_mdevs(self._allocations_here(context, instance.uuid))
            yield

    # The choice.

    def _allocate_mdevs(self, allocations: Any) -> Any:
        if not self.supported_vgpu_types:
            return super()._allocate_mdevs(allocations)
        self._drop_abandoned_claims()
        with self._earmarks.lock:
            mdevs = super()._allocate_mdevs(allocations)
            self._earmarks.add(mdevs)
        return mdevs

    def _get_all_assigned_mediated_devices(self, instance: Any = None) -> dict[str, str]:
        assigned = self._earmarks.owners()
        if instance is not None:
            assigned = {mdev: owner for mdev, owner in assigned.items() if owner == instance.uuid}
        if self.supported_vgpu_types:
            assigned.update(self._defined_mdevs(instance))
        return {**assigned, **super()._get_all_assigned_mediated_devices(instance)}

    def _defined_mdevs(self, instance: Any) -> Iterator[tuple[str, str]]:
        """Around a suspend or a cold snapshot, a running domain has its mdevs in its definition alone."""
        try:
            guests = [self._host.get_guest(instance)] if instance else self._host.list_guests()
        except exception.InstanceNotFound:
            return
        for guest in guests:
            try:
                definition = guest.get_xml_desc(dump_inactive=True)
            except stock.libvirt.libvirtError as error:
                if error.get_error_code() != stock.libvirt.VIR_ERR_NO_DOMAIN:
                    raise
                continue
            yield from ((mdev.uuid, guest.uuid) for mdev in self._get_mdevs_from_guest_config(definition))

    def _drop_abandoned_claims(self) -> None:
        """A live migration that fails in a later pre-check frees its allocation, but not its mdevs here."""
        for instance, mdevs in list(self.instance_claimed_mdevs.items()):
            try:
                abandoned = not self._allocations_here(nova_context.get_admin_context(), instance)
            except NO_ANSWER:
                continue
            if abandoned and self.instance_claimed_mdevs.get(instance) is mdevs:
                LOG.info("Freeing mdevs %s of an abandoned live migration", mdevs, instance_uuid=instance)
                self.instance_claimed_mdevs.pop(instance, None)

    def _allocations_here(self, context: Any, instance: str) -> dict[str, Any]:
        """An evacuated instance also has allocations on the host that it left."""
        allocations = self.virtapi.reportclient.get_allocs_for_consumer(context, instance)["allocations"]
        return {uuid: share for uuid, share in allocations.items() if self.provider_tree.exists(uuid)}

    # The inventory.

    def _update_provider_tree_for_vgpu(
        self, provider_tree: Any, nodename: str, *args: Any, **kwargs: Any
    ) -> Any:
        providers = (provider_tree.data(uuid) for uuid in provider_tree.get_provider_uuids(nodename))
        self._providers = {p.name.removeprefix(f"{nodename}_"): p.uuid for p in providers}
        # An mdev made between counting those that exist and the room for more would be counted in neither.
        with self._earmarks.lock:
            return super()._update_provider_tree_for_vgpu(provider_tree, nodename, *args, **kwargs)

    def _count_mdev_capable_devices(self, enabled_mdev_types: Any) -> Any:
        """How many more mdevs each device can make. Nova removes the provider of one left with none."""
        room = super()._count_mdev_capable_devices(enabled_mdev_types)
        free = [
            cards.Vf(name, self._get_vgpu_type_per_pgpu(name)) for name, more in room.items() if more == 1
        ]
        if free:
            made = [cards.Vf(mdev["parent"], mdev["type"]) for mdev in self._get_mediated_devices()]
            for name in cards.surplus(free, made, self._providers.__contains__, self._is_allocated):
                room[name] = 0
        return room

    def _is_allocated(self, device: str) -> bool:
        found = self.virtapi.reportclient.get_allocations_for_resource_provider(
            nova_context.get_admin_context(), self._providers[device]
        )
        return found is None or bool(found.allocations)  # None: Placement could not be reached.

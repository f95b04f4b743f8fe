"""The flags that describe a new VM, which claims, bookings, plans and capacity share."""

from typing import Any, NamedTuple

import msgspec

from earmark.cli import flags
from earmark.cli.flag_groups import Command, flag_group
from earmark.cli.gpu_flags import Devices, with_gpu_flags
from earmark.cli.topology import Locality, with_locality_flags


class ShapeFlags(NamedTuple):
    vcpu: flags.Vcpu = None
    memory: flags.Memory = None
    disk: flags.Disk = None
    gpu: Devices = None
    locality: Locality = None
    resource: flags.Resources = None
    spec: flags.SpecFile = None
    group: flags.Groups = None
    trait: flags.Traits = None
    label: flags.Labels = None

    def body(self, kind: type[msgspec.Struct], **more: Any) -> dict[str, Any]:
        split = [group.partition("=") for group in self.group or ()]
        return flags.body_from(
            self.spec,
            kind,
            resources=flags.resources_from(self.vcpu, self.memory, self.disk, self.resource),
            devices=self.gpu,
            groups=[group for group, _, _ in split],
            partitions={group: part for group, equals, part in split if equals},
            traits=self.trait,
            labels=flags.pairs_from("--label", self.label),
            **(self.locality or {}),
            **more,
        )


def with_shape_flags(command: Command) -> Command:
    """Put these flags in place of a command's parameter `shape`."""
    with_fields = flag_group("shape", ShapeFlags, lambda shape: shape)
    return with_gpu_flags(with_locality_flags(with_fields(command)))

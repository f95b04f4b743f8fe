"""The drivers, and the names that an outside one needs.

An outside driver is an entry point in the group `earmark.drivers`, which takes a Context and gives a Driver.
"""

from importlib.metadata import entry_points

from earmark.agent.drivers.base import Context, DeviceError, DeviceType, Driver, FoundCard, Present
from earmark.agent.drivers.mdev import Mdev, SriovMdev
from earmark.agent.drivers.mig import WithMig
from earmark.agent.drivers.pci import Pci
from earmark.agent.drivers.vendor_vfio import VendorVfio

__all__ = ["Context", "DeviceError", "DeviceType", "Driver", "FoundCard", "Present"]


def built_in_drivers(context: Context) -> list[Driver]:
    """Where two drivers find one card, the earlier has it."""
    on_functions = [WithMig(context, carrier(context)) for carrier in (VendorVfio, SriovMdev)]
    return [*on_functions, Mdev(context), Pci(context)]


def outside_drivers(context: Context) -> list[Driver]:
    drivers = []
    for entry in sorted(entry_points(group="earmark.drivers"), key=lambda entry: entry.name):
        try:
            drivers.append(entry.load()(context))
        except Exception as error:
            context.warn(f"Skipping the driver {entry.name}: {error!r}.")
    return drivers

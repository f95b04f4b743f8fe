"""Installed as nova.virt.earmark, for `compute_driver = earmark.LibvirtDriver`."""

from earmark_nova.driver import LibvirtDriver

__all__ = ["LibvirtDriver"]

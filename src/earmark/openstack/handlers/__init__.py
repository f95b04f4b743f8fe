"""The native routes that are about OpenStack. Importing this package registers their handlers."""

from earmark.openstack.handlers import bound_cards, findings, nova  # noqa: F401

"""The native routes that are about OpenStack. Importing this package registers their handlers."""

from earmark.openstack.handlers import bound_cards, nova, nova_plans  # noqa: F401

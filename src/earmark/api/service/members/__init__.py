"""The native API as members see it. Importing a module here opens its routes to them."""

from earmark.api.service.members import claims, fleet, groups, history, listing, projects, requests  # noqa: F401

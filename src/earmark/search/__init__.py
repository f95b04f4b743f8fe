"""Finding where a request fits. The search proposes, and `rules.take` decides."""

from earmark.search.expectation import place_expecting
from earmark.search.explain import explain
from earmark.search.index import HostIndex
from earmark.search.place import Placer
from earmark.search.want import Want

__all__ = ["HostIndex", "Placer", "Want", "explain", "place_expecting"]

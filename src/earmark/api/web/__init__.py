"""What operators look at: the page at /ui, and the metrics at /metrics."""

from earmark.api.web.metrics import Metrics
from earmark.api.web.page import Page

__all__ = ["Metrics", "Page"]

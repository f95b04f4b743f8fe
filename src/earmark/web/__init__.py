"""What operators look at: the page at /ui, and the metrics at /metrics."""

from earmark.web.metrics import Metrics
from earmark.web.page import Page

__all__ = ["Metrics", "Page"]

"""Earmark's plug-in for Nova: `filter` runs in nova-scheduler, and `driver` in nova-compute."""

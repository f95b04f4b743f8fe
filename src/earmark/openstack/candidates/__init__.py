"""Allocation candidates: every way in which a query fits the cloud."""

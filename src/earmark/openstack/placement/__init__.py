"""OpenStack Placement's API, on the ledger."""

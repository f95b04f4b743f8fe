"""The HTTP faces of the ledger."""

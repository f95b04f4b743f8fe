"""Findings: where the ledger disagrees with what the hosts report, or a hard rule stands broken."""

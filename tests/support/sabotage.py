"""Earmark with one safeguard removed, to show that the checks can fail.

`SABOTAGE=name python -m tests.support.sabotage serve ...` runs the command line so.
"""

import os
from copy import copy
from unittest.mock import patch

from earmark.core.quota.tallies import Tallies
from earmark.ledger import Ledger
from earmark.ledger.batch import Operation
from earmark.ledger.deciding import Decider
from earmark.ledger.store import Confirmation, Head
from earmark.ledger.store.commit_log import CommitLog

_confirm, _decide, _undo, _receipt = CommitLog.confirm, Decider.decide, Ledger._undo, Operation.receipt


def _on_any_head(journal, base, commit, keys, **options):
    if commit is not None:
        journal.unlock()
        commit.base = journal.session.head()
        commit.head = Head(commit.base.revision + 1, commit.head.hash)
    return _confirm(journal, base, commit, keys, **options)


def _keep_what_lost(ledger, mark=0):
    ledger.fleet.settle()
    _undo(ledger, mark)


def _answer_at_once(decider, index, revision, waiting, batch, **options):
    _decide(decider, index, revision, waiting, batch, **options)
    for operation in batch.operations:
        copy(operation).answer()


def _trust_memory(journal, base, commit, keys, **options):
    return _confirm(journal, base, commit, keys, **options) if commit else Confirmation(True)


def _forget_refusals(operation):
    return _receipt(operation) if operation.error is None else None


_WITHOUT = {
    "the conditional head update": (CommitLog, "confirm", _on_any_head),
    "the undo": (Ledger, "_undo", _keep_what_lost),
    "the wait for commit": (Decider, "decide", _answer_at_once),
    "the check of the head before a read": (CommitLog, "confirm", _trust_memory),
    "quotas": (Tallies, "overrun", lambda *_, **__: None),
    "receipts": (Operation, "receipt", lambda operation: None),
    "receipts for refused repeats": (Operation, "receipt", _forget_refusals),
}
SAFEGUARDS = list(_WITHOUT)


def without(safeguard):
    return patch.object(*_WITHOUT[safeguard])


if __name__ == "__main__":
    from earmark.cli import main

    with without(os.environ["SABOTAGE"]):
        main()

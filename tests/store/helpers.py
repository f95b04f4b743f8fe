import json
from contextlib import closing

from earmark.cli.app import run
from earmark.core.model import Change, Group
from earmark.ledger.store import Commit, Store


def opened(database):
    return closing(Store.open(database))


def commit_of(base, *names, receipts=(), events=(), at=0.0, nonce=""):
    """A commit that adds a group of each name."""
    return Commit(
        base, [Change("group", n, Group(n, "affinity")) for n in names], events, receipts, at, nonce
    )


def add(store, *names, **more):
    commit = commit_of(store.session.head(), *names, **more)
    assert store.confirm(commit.base, commit, []).stands
    return commit


def execute(database, statement):
    with opened(database) as store, store.backend.transaction(writing=True) as connection:
        connection.execute(statement)


def command(capsys, *arguments):
    """The exit code and the JSON of an `earmark` command."""
    code = 0
    try:
        run([*map(str, arguments), "--json"])
    except SystemExit as ended:
        code = ended.code
    return code, json.loads(capsys.readouterr().out)

"""Members of several projects, on a fleet in memory."""

import asyncio

from earmark import Client
from earmark.api.service import dispatch
from earmark.core.model import Principal


class _AsMember:
    def __init__(self, ledger, actor):
        self._ledger = ledger
        self._actor = actor

    def send(self, request):
        return asyncio.run(dispatch(self._ledger, self._actor, request))


class Teams:
    """`vision` and `speech` are children of `org`, and `lab` is a child of `vision`."""

    def __init__(self, ledger):
        self.ledger = ledger
        self.admin = ledger.client
        self.declare("org")
        self.declare("vision", parent="org")
        self.declare("speech", parent="org")
        self.declare("lab", parent="vision")
        self.vision = self.member("vision")
        self.speech = self.member("speech")
        self.lab = self.member("lab")

    def declare(self, name, **fields):
        self.admin.put_project(name, fields)

    def member(self, project, user=None):
        actor = Principal(user or f"{project}-token", "member", project=project)
        return Client(_AsMember(self.ledger, actor))


def names(things):
    return [thing.name for thing in things]

"""What is remembered of each question's candidates, until their hosts change."""

from collections import OrderedDict
from collections.abc import Hashable

from msgspec import Struct

from earmark.core.index.hosts import HostIndex
from earmark.openstack.candidates.menus import Menu
from earmark.openstack.candidates.on_host import Candidate, Question
from earmark.openstack.candidates.twins import Build, Twins

_KEPT_QUESTIONS = 256
_KEPT_BYTES = 128 * 1024 * 1024
# What Python spends on a host's list, or on a candidate beside its text.
OVERHEAD_BYTES = 250


class Known(Struct):
    """The start of one host's candidates, in its own uuids, and whether that is all."""

    twins: Twins
    items: list[Candidate | None] = []
    ended: bool = False
    size: int = OVERHEAD_BYTES


class Notes(Struct):
    """What is known of one question, by row."""

    clock: int
    standing: object
    hosts: dict[int, Known] = {}
    twins: dict[Hashable, Twins] = {}
    menus: dict[Build, Menu | None] = {}
    size: int = 0

    def catch_up(self, index: HostIndex) -> None:
        for row in index.changed_since(self.clock):
            if (known := self.hosts.pop(row, None)) is not None:
                self.size -= known.size
        self.clock = index.clock


class Memory:
    """The notes on the latest questions."""

    def __init__(self, index: HostIndex) -> None:
        self._index = index
        self._notes: OrderedDict[Question, Notes] = OrderedDict()

    def notes(self, question: Question, standing: object) -> Notes:
        notes = self._notes.pop(question, None)
        if notes is None or notes.standing != standing:
            notes = Notes(self._index.clock, standing)
        notes.catch_up(self._index)
        self._notes[question] = notes
        return notes

    def trim(self) -> None:
        size = sum([notes.size for notes in self._notes.values()])
        while size > _KEPT_BYTES or len(self._notes) > _KEPT_QUESTIONS:
            size -= self._notes.popitem(last=False)[1].size

"""What every stored value has in common."""

from typing import ClassVar

import msgspec


class Value(msgspec.Struct, frozen=True, gc=False, omit_defaults=True):
    """An immutable, acyclic value. The dicts inside one are never changed either: use `replace`."""


class Record(Value, frozen=True):
    """A value that is stored by itself, under its kind and key. Its JSON is the storage format."""

    kind: ClassVar[str]
    keyed_by: ClassVar[str]  # the field that is its key

    @property
    def key(self) -> str:
        key: str = getattr(self, self.keyed_by)
        return key

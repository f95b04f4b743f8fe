"""The links between a host's cards."""

from earmark.core.model.record import Value


class Fabric(Value, frozen=True):
    """`sets` gives the addresses of the linked cards under each id. Sets may nest or overlap.

    With `strict`, as on an NVSwitch board, the whole cards of a VM are exactly one set.
    """

    sets: tuple[tuple[str, tuple[str, ...]], ...]
    strict: bool = False

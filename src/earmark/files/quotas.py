"""The keys and amounts of a quota, as people type them."""

from earmark.files import amounts

_COMMON_CLASSES = ("VCPU", "PCPU", "MEMORY_MB", "DISK_GB", "VGPU", "PGPU")


def quota_key(text: str) -> str:
    """`cpus`, `memory` and `gpus` stand for their keys. A card model keeps its spelling."""
    name = amounts.resource_class(text)
    if name in ("GPU", "GPUS"):
        return "GPU"
    return name if name in _COMMON_CLASSES or name.startswith("CUSTOM_") else text.strip()


def quota_amount(key: str, text: str) -> float:
    """A size for memory and disks. Otherwise it may be a part of a card, as in 2.5."""
    return (
        amounts.amount(key, text)
        if key.endswith(("_MB", "_GB")) and key.isidentifier()
        else amounts.number(text)
    )

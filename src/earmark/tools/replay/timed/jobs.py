"""Jobs, whichever log they came from."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from earmark.files.text import Place

Unit = Literal["GPU", "VCPU"]


class Job(NamedTuple):
    """`size` counts the log's unit. `runs` is how long it really took, and `stated` what its owner said.

    Times are in seconds. Where `preemptible` is None, the replay's options decide.
    """

    name: str
    place: Place
    submitted: float
    runs: float
    size: int
    stated: float | None = None
    project: str | None = None
    user: str | None = None
    priority: int = 0
    preemptible: bool | None = None


@dataclass
class JobLog:
    """`skipped` counts the records of jobs that never ran. `machine` is its size, if the log gives that."""

    unit: Unit
    jobs: list[Job] = field(default_factory=list)
    skipped: int = 0
    machine: int | None = None

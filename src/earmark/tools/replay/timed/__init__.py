"""Running a log of jobs through the queue in simulated time, to see who would wait and for how long."""

from earmark.tools.replay.timed.files import TimedTrace, is_job_log, read_timed_trace
from earmark.tools.replay.timed.run import TimedProtocol, replay_timed
from earmark.tools.replay.timed.waits import TimedResult, TimedSummary

__all__ = [
    "TimedProtocol",
    "TimedResult",
    "TimedSummary",
    "TimedTrace",
    "is_job_log",
    "read_timed_trace",
    "replay_timed",
]

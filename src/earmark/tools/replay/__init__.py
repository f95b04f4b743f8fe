"""Running a trace of requests through a real ledger, to see how a policy packs it."""

from earmark.tools.replay.formats import read_trace
from earmark.tools.replay.outcome import ReplayResult
from earmark.tools.replay.run import replay
from earmark.tools.replay.schedule import Protocol
from earmark.tools.replay.trace import Request, Trace

__all__ = ["Protocol", "ReplayResult", "Request", "Trace", "read_trace", "replay"]

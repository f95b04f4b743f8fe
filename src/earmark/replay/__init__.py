"""Running a trace of requests through a real ledger, to see how a policy packs it."""

from earmark.replay.formats import read_trace
from earmark.replay.outcome import Outcome
from earmark.replay.run import replay
from earmark.replay.schedule import Protocol
from earmark.replay.trace import Request, Trace

__all__ = ["Outcome", "Protocol", "Request", "Trace", "read_trace", "replay"]

"""The exit codes of `nova-manage placement audit` and `heal_allocations`."""

BAD_INPUT = 127

AUDIT_FAILED = 1
AUDIT_FOUND = 3
AUDIT_DELETED = 4

MORE_REMAIN = 1
NO_NODE = 2
NOT_WRITTEN = 3
NOTHING_DONE = 4
PORTS_UNREAD = 5
PORTS_UNWRITTEN = 6
PORTS_STUCK = 7
DEVICE_IN_DOUBT = 8
UNEXPECTED = 255

# nova-manage stops at its first trouble. A heal goes on, and ends with the gravest that it met.
GRAVEST_FIRST = (
    PORTS_STUCK,
    PORTS_UNWRITTEN,
    PORTS_UNREAD,
    NOT_WRITTEN,
    NO_NODE,
    UNEXPECTED,
    DEVICE_IN_DOUBT,
)

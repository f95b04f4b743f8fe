"""The [earmark] section of nova.conf. The credentials are those of [placement]."""

from typing import Any

from oslo_config import cfg

GROUP = "earmark"
OPTIONS = [
    cfg.URIOpt(
        "url",
        schemes=("http", "https"),
        help="Earmark's native API, if it has an address of its own. By default, the Placement endpoint.",
    ),
    cfg.FloatOpt(
        "timeout",
        default=10.0,
        min=0.1,
        help="Seconds that the scheduler filter waits for Earmark, for each instance. Keep it well below "
        "long_rpc_timeout divided by the largest multi-create.",
    ),
    cfg.StrOpt(
        "on_error",
        default="refuse",
        choices=[
            ("refuse", "The request ends in 'No valid host', so no rule is broken."),
            ("allow", "The request goes on, guarded only by Nova's own filters and late check."),
        ],
        help="What happens to a member of a hard server group when Earmark cannot be reached, times out or "
        "answers with an error. Other instances always go on. Use 'allow' while [placement] may still "
        "point at stock Placement.",
    ),
]


def list_opts() -> list[tuple[str, list[Any]]]:
    """For oslo-config-generator and oslo-config-validator."""
    return [(GROUP, OPTIONS)]

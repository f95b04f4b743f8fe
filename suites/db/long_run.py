"""`python -m suites.db.long_run CALLS [postgres|mariadb|galera]` verifies through fault after fault."""

import itertools
import sys
import time
from collections import Counter
from contextlib import ExitStack

from suites.db import faults
from suites.db.deployment import Deployment
from suites.db.relay import Relay
from tests.support.databases import Galera, MariaDB, Postgres

_COMMITS_BETWEEN_FAULTS = 500
_CALLERS = 96


def main(calls: str, kind: str = "postgres") -> None:
    with ExitStack() as stack:
        server = stack.enter_context({"postgres": Postgres, "mariadb": MariaDB, "galera": Galera}[kind]())
        url, replica = server.new_database(), itertools.cycle(range(3)).__next__
        troubles = {
            "pauses": lambda: faults.pause_a_replica(deployment, replica()),
            "kills": lambda: faults.kill_a_replica(deployment, replica()),
        }
        if kind == "galera":
            urls, node = (
                [server.url(url, first) for first in range(3)],
                itertools.cycle(server.nodes).__next__,
            )
            troubles["node kills"] = lambda: faults.kill_a_node(deployment, server, node())
        else:
            relay = stack.enter_context(Relay(server.port, b"earmark-verify"))
            urls = [url, url, relay.url(url)]
            troubles["database crashes"] = lambda: faults.crash_the_database(deployment, server)
            troubles["rounds of cut commits"] = lambda: faults.cut_commits(deployment, relay)
        deployment, dealt, began = stack.enter_context(Deployment(urls)), Counter(), time.monotonic()
        deployment.verify("--calls", calls, "--callers", _CALLERS, module="suites.db.lean_http")
        for name, trouble in itertools.cycle(troubles.items()):
            deployment.go_on(_COMMITS_BETWEEN_FAULTS)
            if not deployment.is_verifying:
                break
            trouble()
            # One that the end of the race overtook may not have been dealt in full.
            dealt[name] += deployment.is_verifying
            print(f"{time.monotonic() - began:.0f} s: {dict(dealt)}", flush=True)
        deployment.finish(interrupt=False)
        if kind != "galera":
            print(f"Commits cut: {dict(relay.cuts)}")
        print(f"No fault on {kind} in {time.monotonic() - began:.0f} s, through {dict(dealt)}")


if __name__ == "__main__":
    main(*sys.argv[1:])

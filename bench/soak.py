"""Memory and database size under churn, which must level off.

Retry keys and history are kept for seconds and not days, so that a run of minutes outlasts them many times
over. MINUTES sets its length.
"""

import os
import sys
import tempfile
from pathlib import Path

from bench import _fleets
from bench._load import megabytes
from bench.scale import churn
from tests.support.servers import Server

HOSTS, MINUTES = 1000, int(os.environ.get("MINUTES", "8"))
KEPT_SECONDS, MOST_GROWTH = 20, 0.1


def main() -> int:
    flags = ("--keep-retries", KEPT_SECONDS / 3600, "--keep-history", KEPT_SECONDS / 86400)
    samples, claims = [], 0
    with tempfile.TemporaryDirectory(dir=".") as scratch:
        database, names = Path(scratch, "bench.db"), _fleets.claim_names(HOSTS)
        _fleets.build(database, HOSTS)
        with Server(database, *flags, auth="token") as server:
            for minute in range(1, MINUTES + 1):
                claims += churn(server, HOSTS, names, 60).outcomes[201]
                stored = sum(path.stat().st_size for path in Path(scratch).glob("bench.db*")) / 2**20
                samples.append((megabytes(server.process.pid, "VmRSS"), stored))
                print(
                    f"{minute} min, {claims} claims: memory {samples[-1][0]:.0f} MB, disk {stored:.0f} MB",
                    flush=True,
                )
    growths = [
        last / middle - 1 for middle, last in zip(samples[len(samples) // 2 - 1], samples[-1], strict=True)
    ]
    print(f"Growth in the second half: memory {growths[0]:.1%}, database {growths[1]:.1%}")
    return int(max(growths) >= MOST_GROWTH)


if __name__ == "__main__":
    sys.exit(main())

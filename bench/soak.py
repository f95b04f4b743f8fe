"""Memory and database size under churn, which must level off.

MINUTES sets its length and HOSTS the fleet. A claim's history stays as long as the claim, and the first
claims have none, so the database levels off only once they are all gone: in a minute at 1,000 hosts.
"""

import os
import sys
import tempfile
from pathlib import Path

from bench import _fleets
from bench._load import megabytes
from bench.scale import SHORT_MEMORY, churn
from tests.support.servers import Server

HOSTS, MINUTES = int(os.environ.get("HOSTS", "1000")), max(int(os.environ.get("MINUTES", "8")), 2)
MOST_GROWTH = 0.05


def main() -> int:
    samples, claims = [], 0
    with tempfile.TemporaryDirectory(dir=".") as scratch:
        database, names = Path(scratch, "bench.db"), _fleets.claim_names(HOSTS)
        _fleets.build(database, HOSTS)
        with Server(database, *SHORT_MEMORY, auth="token") as server:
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

"""Memory and database size under churn, which must level off.

Both rise at first, as caches fill and as releases leave holes in pages, so the run lasts until the fleet's
claims have been replaced TURNOVERS times over. HOSTS sets the fleet. On a small one most of the database is
kept by time, and so follows the rate.
"""

import os
import sqlite3
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

from bench import _fleets
from bench._load import megabytes
from bench.scale import churn
from tests.support.servers import Server

HOSTS, TURNOVERS = int(os.environ.get("HOSTS", "100000")), float(os.environ.get("TURNOVERS", "2.5"))
SAMPLES, SPELL_SECONDS, MOST_GROWTH = 20, 10, 0.05
# Retry keys and history are kept for seconds and not days, so that the run has to trim them too.
SHORT_MEMORY = ("--keep-retries", 20 / 3600, "--keep-history", 20 / 86400)
MOST_AGE_SECONDS = 45


def kept(database: Path) -> tuple[int, float]:
    """The log's first revision, and the age of the oldest retry key or release."""
    query = """
        SELECT (SELECT min(revision) FROM earmark_log), (SELECT min(at) FROM earmark_receipts),
               (SELECT min(at) FROM earmark_history WHERE action = 'released')
    """
    now = time.time()
    with closing(sqlite3.connect(database)) as connection:
        revision, *oldest = connection.execute(query).fetchone()
    return revision, now - min(filter(None, oldest), default=now)


def main() -> int:
    samples, claims, seconds = [], 0, 0.0
    with tempfile.TemporaryDirectory(dir=".") as scratch:
        database, names = Path(scratch, "bench.db"), _fleets.claim_names(HOSTS)
        _fleets.build(database, HOSTS)
        floor, _ = kept(database)
        total = TURNOVERS * len(names)
        with Server(database, *SHORT_MEMORY, auth="token") as server:
            for sample in range(SAMPLES + 1):
                while claims < total * sample / SAMPLES:
                    load = churn(server, HOSTS, names, SPELL_SECONDS)
                    claims, seconds = claims + load.outcomes[201], seconds + load.seconds
                stored = sum(path.stat().st_size for path in Path(scratch).glob("bench.db*")) / 2**20
                samples.append((megabytes(server.process.pid, "VmRSS"), stored))
                original = sum(name.startswith("vm") for name in names) / len(names)
                print(
                    f"{seconds / 60:.0f} min, {claims} claims, {original:.0%} of the first left: "
                    f"memory {samples[-1][0]:.0f} MB, disk {stored:.0f} MB",
                    flush=True,
                )
            revision, age = kept(database)
    assert revision > floor, "The log was not compacted."
    assert age < MOST_AGE_SECONDS, "Trimming does not keep up."
    assert original < 0.5, "The run did not replace the claims."
    assert claims < total * (1 + 2 / SAMPLES), "The run was too short to have two halves."
    growths = [last / middle - 1 for middle, last in zip(samples[SAMPLES // 2], samples[-1], strict=True)]
    print(f"Growth in the second half: memory {growths[0]:.1%}, database {growths[1]:.1%}")
    return int(max(growths) >= MOST_GROWTH)


if __name__ == "__main__":
    sys.exit(main())

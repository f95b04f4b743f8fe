"""Claims on PostgreSQL through one replica and through three that contend, and the return from an outage."""

import sys
import time

from bench.claims import HOSTS, SECONDS, claim_load, fill
from suites.db.deployment import Deployment
from tests.support.databases import Postgres, wait_until
from tests.support.fleets import vm

TARGET_SHARE, TARGET_RETURN_SECONDS = 0.5, 5.0
OUTAGE_SECONDS = 3


def seconds_to_return(postgres: Postgres, deployment: Deployment) -> float:
    """From the database's first answer after a crash until every replica has granted a claim."""
    callers = [replica.http() for replica in deployment.replicas]
    postgres.kill()
    time.sleep(OUTAGE_SECONDS)
    assert all(http.get("/healthz").status_code == 503 for http in callers)
    postgres.start()
    returned = time.perf_counter()
    for n, http in enumerate(callers):
        wait_until(lambda n=n, http=http: http.put(f"/v1/claims/back-{n}", json=vm()).is_success, "a claim")
    return time.perf_counter() - returned


def main(hosts: int = HOSTS, seconds: int = SECONDS) -> int:
    rates = {}
    with Postgres() as postgres:
        for count in (1, 3):
            with Deployment([postgres.new_database()] * count) as deployment:
                with deployment.replicas[0].client(timeout=600) as client:
                    fill(client, hosts)
                    load = claim_load(deployment.replicas, seconds)
                    assert client.violations() == []
                rates[count] = load.rate(201)
                print(
                    f"{count} on PostgreSQL, {hosts} hosts: {rates[count]:.0f} claims/s, "
                    f"median {load.median_ms:.0f} ms, p99 {load.p99_ms:.0f} ms"
                )
                if count == 3:
                    back = seconds_to_return(postgres, deployment)
    share = rates[3] / rates[1]
    print(f"Three replicas have {share:.0%} of one's rate (target {TARGET_SHARE:.0%})")
    print(
        f"All three grant claims {back:.2f} s after the database is back (target {TARGET_RETURN_SECONDS:.0f})"
    )
    return int(share < TARGET_SHARE or back > TARGET_RETURN_SECONDS)


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))

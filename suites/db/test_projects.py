"""Quotas and accounts on database servers."""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from threading import Barrier

import earmark
from suites.db.deployment import Deployment
from tests.projects.account_checks import END, assert_equal_sums, check_accounts
from tests.projects.small_trace import add_fleet, jobs
from tests.support.accounts import play, set_clock
from tests.support.databases import Postgres, patiently
from tests.support.fleets import add_hosts, cards, host, vm

CLIENTS = 64
ROUNDS = 6


def test_64_clients_on_three_replicas_get_exactly_the_last_of_a_quota(postgres):
    """All ask for the same, so one grant too few is a false refusal, and one too many an overshoot."""
    with Deployment([postgres.new_database()] * 3) as deployment, ExitStack() as stack:
        clients = [stack.enter_context(deployment.replicas[n % 3].client()) for n in range(CLIENTS)]
        admin = clients[0]
        add_hosts(admin, 8, host(cards=cards(4, "T4")))
        teams = [{"name": f"team{n}", "parent": "lab"} for n in range(4)]
        admin.apply({"projects": [{"name": "lab"}, {"name": "others"}, *teams]})
        barrier = Barrier(CLIENTS)

        def ask(at, name):
            barrier.wait()
            try:
                return clients[at].claim(name, vm(gpu="T4-4Q", project=f"team{at % 4}")).state
            except earmark.OverQuota as refusal:
                return refusal.quota.project, refusal.quota.used

        held = 0
        for number in range(ROUNDS):
            left = (1, 7, 33)[number % 3]
            held += left
            # The last cards are kept from them by their own limit, and then by what others are guaranteed.
            by_limit = number < ROUNDS / 2
            admin.put_project("lab", {"limit": {"T4": held / 4}} if by_limit else {})
            admin.put_project("others", {"guarantee": {} if by_limit else {"GPU": 32 - held / 4}})
            with ThreadPoolExecutor(CLIENTS) as pool:
                answers = Counter(pool.map(ask, range(CLIENTS), (f"vm{number}-{n}" for n in range(CLIENTS))))
            assert answers == {"held": left, ("lab", held / 4) if by_limit else (None, 32): CLIENTS - left}
            assert [client.get_project("lab").used["T4"] for client in clients[:3]] == [held / 4] * 3
        assert admin.violations() == []


def test_accounts_equal_an_independent_sum(database):
    check_accounts(database)


def test_accounts_survive_the_promotion_of_a_standby():
    with Postgres() as primary, Postgres(primary) as standby, set_clock() as clock:
        name = primary.new_database().rpartition("/")[2]
        both = f"postgresql://postgres@127.0.0.1:{primary.port},127.0.0.1:{standby.port}/{name}"
        with earmark.connect(both) as client:
            add_fleet(client)

            def client_at(share):
                if share > 0.5 and primary.process.poll() is None:
                    primary.kill()
                    standby.promote()
                    patiently(client.violations)
                return client

            assert_equal_sums(client, play(jobs(60), clock, client_at, END))

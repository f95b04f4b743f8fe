"""What only a database server can do to a replica: cut a commit, freeze, hold a lock, be badly set up."""

import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

import earmark
from earmark.ledger.store import Receipt, Store, StoreError
from earmark.ledger.store.backends import base, mysql
from earmark.openstack.transfer import stock_database
from earmark.openstack.transfer.stock_database import read_database
from suites.db.relay import WAYS, Relay
from tests.store.helpers import add, command, commit_of, opened
from tests.support.databases import MariaDB, Postgres, patiently, wait_until
from tests.support.fleets import add_hosts, vm
from tests.support.servers import Server


@pytest.fixture(params=["postgres", "mariadb"])
def server(request):
    return request.getfixturevalue(request.param)


@pytest.mark.parametrize("way", WAYS)
def test_a_commit_whose_connection_is_cut_is_made_once(server, way):
    with Relay(server.port, b"the-vm") as relay, earmark.connect(relay.url(server.new_database())) as client:
        add_hosts(client, 1)
        ways = [way]
        relay.way = lambda: ways.pop() if ways else None
        claim = client.claim("the-vm", vm())
        assert relay.cuts == {way: 1}
        assert (list(client.claims()), len(client.history("the-vm"))) == ([claim], 1)


def test_a_replica_that_stops_with_the_lock_loses_it(server):
    url = server.new_database()
    with opened(url) as paused, earmark.connect(url) as other:
        head = paused.session.head()
        assert paused.missed(head, lock=True).commits == []
        add_hosts(other, 1)
        with pytest.raises(StoreError):
            paused.confirm(head, commit_of(head, "late"), [])
        assert not paused.confirm(head, commit_of(head, "late"), []).stands


def test_a_replica_that_stops_in_mid_sentence_loses_the_lock(server):
    url = server.new_database()
    with (
        Relay(server.port, b"stuck") as relay,
        opened(relay.url(url)) as stuck,
        earmark.connect(url) as other,
        ThreadPoolExecutor(1) as pool,
    ):
        relay.stalls = True
        writing = pool.submit(add, stuck, "stuck" * 30)
        assert relay.stalled.wait(120)
        patiently(lambda: add_hosts(other, 1))
        assert isinstance(writing.exception(), StoreError)


def test_a_slow_decision_keeps_the_lock_and_an_idle_replica_its_way_to_the_database(server):
    url = server.new_database()
    with opened(url) as slow, opened(url) as idle:
        head = idle.session.head()
        slow.missed(head, lock=True, seconds=60)
        server.sql(
            f"SELECT {'pg_sleep' if server.scheme == 'postgresql' else 'sleep'}({base.IDLE_SECONDS + 1})"
        )
        assert slow.confirm(head, commit_of(head, "a"), []).stands
        assert idle.session.head().revision == head.revision + 1


def test_an_idle_replica_reconnects_where_idle_connections_are_closed_as_on_mysql(mariadb, monkeypatch):
    variables = mysql._variables
    monkeypatch.setattr(
        mysql,
        "_variables",
        lambda to: {k: v for k, v in variables(to).items() if k != "idle_transaction_timeout"},
    )
    with opened(mariadb.new_database()) as idle:
        head = idle.session.head()
        mariadb.sql(f"SELECT sleep({base.IDLE_SECONDS + 1})")
        assert idle.session.head() == head


def test_a_connection_that_is_lost_before_a_large_commit_is_an_outage_like_any_other(mariadb):
    url = mariadb.new_database()
    with opened(url) as store:
        head, name = store.session.head(), url.rpartition("/")[2]
        for (number,) in mariadb.sql(f"SELECT id FROM information_schema.processlist WHERE db = '{name}'"):
            mariadb.sql(f"KILL {number}")
        with pytest.raises(StoreError, match="nothing was changed"):
            store.missed(head, lock=True, seconds=60)


def test_a_frozen_database_is_given_up_on(server, monkeypatch):
    from earmark.ledger.store.backends import postgresql

    monkeypatch.setattr(base, "SILENCE_SECONDS", 2)
    monkeypatch.setattr(postgresql._Impatient, "silence_seconds", 2)
    with earmark.connect(server.new_database()) as client:
        patiently(lambda: add_hosts(client, 1))
        server.signal(signal.SIGSTOP)
        try:
            with pytest.raises(earmark.Unavailable):
                client.get_host("h1")
        finally:
            server.signal(signal.SIGCONT)
        assert patiently(lambda: client.get_host("h1")).name == "h1"


def test_with_the_database_away_every_face_says_to_come_back(postgres):
    with Server(postgres.new_database()) as replica, replica.http() as http:
        postgres.kill()
        try:
            answers = [http.get(path) for path in ("/healthz", "/v1/hosts", "/resource_providers")]
            answers.append(http.put("/v1/hosts/h1", json={"resources": {"VCPU": 1}}))
        finally:
            postgres.start()
        assert [(a.status_code, "retry-after" in a.headers) for a in answers] == [(503, True)] * 4
        assert (http.get("/healthz").status_code, http.get("/v1/hosts").json()["hosts"]) == (200, [])


def test_a_crash_as_a_connection_goes_back_to_the_pool_logs_no_traceback(mariadb, caplog):
    with opened(mariadb.new_database()) as store:
        with store.engine.connect() as connection:
            number = connection.exec_driver_sql("SELECT connection_id()").scalar()
            connection.commit()
            mariadb.sql(f"KILL {number}")
        assert (store.archive.sightings(), caplog.text) == ({}, "")


def test_a_server_that_is_made_read_only_is_used_no_more(server):
    """The user is privileged, so MariaDB itself would take the write."""
    url = server.new_database()
    with opened(url) as reader, opened(url) as writer, opened(url) as archive:
        head = add(writer, "a").head
        calls = [
            lambda: reader.confirm(head, None, []),
            lambda: writer.confirm(head, commit_of(head, "b"), []),
            archive.archive.sightings,
        ]
        assert (reader.session.head(), archive.archive.sightings()) == (head, {})
        with server.read_only():
            for call in calls:
                with pytest.raises(StoreError, match="read-only"):
                    call()
        assert reader.confirm(head, None, []).stands


def test_an_import_may_read_a_server_that_is_read_only(server):
    url = server.new_database()
    make_stock_tables(url)
    assert read_database(url).notes == []
    with server.read_only():
        assert "may lack the latest allocations" in read_database(url).notes[0]


def test_an_import_prefers_a_host_that_takes_writes(server):
    url = server.new_database()
    make_stock_tables(url)
    with type(server)() as stale:
        stale.sql(f"CREATE DATABASE {url.rpartition('/')[2]}")
        with stale.read_only():
            assert read_database(url.replace("@", f"@127.0.0.1:{stale.port},")).notes == []


def make_stock_tables(url):
    with opened(url) as store, store.backend.transaction(writing=True) as connection:
        for table in stock_database._TABLES:
            connection.exec_driver_sql(f"CREATE TABLE {table} (id INTEGER)")


def test_text_that_is_too_long_for_its_column_is_refused_and_not_cut(server):
    with opened(server.new_database()) as store, pytest.raises(StoreError, match="too long"):
        add(store, "g", receipts=[Receipt(letter * 33, "", 201, b"") for letter in "ab"])


def test_a_read_on_another_galera_node_sees_every_acknowledged_commit(galera):
    database = galera.new_database()
    with opened(database) as writer, opened(galera.url(database, 1)) as reader:
        for n in range(50):
            assert add(writer, *(f"{n}-{m}" for m in range(100))).head == reader.session.head()


def test_safe_settings_draw_no_warning(database):
    with opened(database) as store:
        assert store.risks() == []


def test_start_up_warns_of_postgresql_settings_that_lose_commits():
    with Postgres(fsync="off", full_page_writes="off", synchronous_commit="off") as careless:
        url = careless.new_database()
        with Server(url) as replica:
            assert "fsync=off" in replica.log and "full_page_writes=off" in replica.log
        with opened(url) as store, store.engine.connect() as connection:
            assert connection.exec_driver_sql("SHOW synchronous_commit").scalar() == "on"
        with Postgres(careless), opened(url) as store:
            careless.sql("ALTER SYSTEM RESET synchronous_standby_names")
            careless.sql("SELECT pg_reload_conf()")
            wait_until(lambda: "synchronous_standby_names is empty" in " ".join(store.risks()), "the warning")


def test_innodb_settings_that_lose_commits_or_serve_old_data():
    unsafe = {"innodb_flush_log_at_trx_commit": 2, "innodb_doublewrite": "OFF", "sync_binlog": 0}
    with MariaDB(
        **unsafe, log_bin="log", rpl_semi_sync_master_enabled="ON", max_allowed_packet="4M"
    ) as careless:
        url = careless.new_database()
        with opened(url) as store:
            for word, risk in zip([*unsafe, "semi-sync", "max_allowed_packet"], store.risks(), strict=True):
                assert word in risk
        with careless.read_only(), pytest.raises(StoreError, match="read-only"):
            Store.open(url)


def test_a_user_who_only_owns_the_database_can_do_everything(server, tmp_path, capsys):
    url = server.new_database()
    name = url.rpartition("/")[2]
    if server.scheme == "postgresql":
        server.sql(f"CREATE USER {name} PASSWORD 'p@ss'")
        server.sql(f"ALTER DATABASE {name} OWNER TO {name}")
    else:
        server.sql(f"CREATE USER {name}@'127.0.0.1' IDENTIFIED BY 'p@ss'")
        server.sql(f"GRANT ALL ON {name}.* TO {name}@'127.0.0.1'")
    url = url.replace(f"//{server.user}@", f"//{name}:p@ss@")
    with earmark.connect(url) as client:
        add_hosts(client, 1)
        claim = client.claim("vm", vm())
        for line in (["backup", tmp_path / "b"], ["restore", tmp_path / "b", "--replace"], ["check"]):
            assert command(capsys, *line, "--db", url)[0] == 0
        assert (client.get_claim("vm"), len(client.history("vm"))) == (claim, 1)


def test_a_database_that_is_not_there_is_named_without_its_password(server):
    url = server.new_database().replace("@", ":secret@") + "_missing"
    with pytest.raises(StoreError, match=r"Cannot open the database .*_missing") as raised:
        Store.open(url)
    assert "secret" not in raised.value.detail


def test_postgresql_reads_no_whole_table_that_has_grown_since_it_was_analyzed(postgres):
    with opened(postgres.new_database()) as store:
        with store.backend.transaction(writing=True) as connection:
            connection.exec_driver_sql("ALTER TABLE earmark_receipts SET (autovacuum_enabled = off)")
        for commit in range(100):
            keys = [f"{commit:016}{n:016}" for n in range(32)]
            assert store.session.receipts(keys) == []
            add(store, f"g{commit}", receipts=[Receipt(key, key, 201, b" " * 400) for key in keys])
            if commit == 0:
                store.session._connection.exec_driver_sql("ANALYZE earmark_receipts")
        store.session.begin()
        before = rows_scanned(store)
        assert len(store.session.receipts(keys)) == len(keys)
        assert rows_scanned(store) == before


def rows_scanned(store):
    query = "SELECT seq_tup_read FROM pg_stat_xact_user_tables WHERE relname = 'earmark_receipts'"
    return store.session._connection.exec_driver_sql(query).scalar_one()

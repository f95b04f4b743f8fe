"""MariaDB and MySQL, alone or in a Galera cluster, through PyMySQL."""

import ssl
from collections.abc import Callable, Iterator
from typing import Any

import pymysql
from sqlalchemy import Connection, Insert, Table, create_engine, func
from sqlalchemy.dialects import mysql

from earmark.errors import InvalidInput, did_you_mean
from earmark.ledger.store.backends import base
from earmark.ledger.store.backends.address import Address

# A row or a table changed since the snapshot, a unique key, the wait for a lock, and a deadlock, which is
# also how Galera says that another node's transaction came first.
_LOST_RACES = {1020, 1412, 1062, 1205, 1213}
_CANNOT_CONNECT = 2003
_PACKET_BYTES = 16 * 1024 * 1024
_VARIABLES = """
    SHOW VARIABLES WHERE Variable_name IN (
        'read_only', 'wsrep_on', 'idle_transaction_timeout', 'innodb_flush_log_at_trx_commit', 'log_bin',
        'innodb_doublewrite', 'sync_binlog', 'max_allowed_packet',
        'rpl_semi_sync_master_enabled', 'rpl_semi_sync_source_enabled'
    )
"""
_REPLICAS = "SELECT count(*) FROM information_schema.processlist WHERE command LIKE 'Binlog Dump%%'"


def _flag(text: str) -> bool:
    if text.lower() not in ("true", "false", "1", "0"):
        raise ValueError(text)
    return text.lower() in ("true", "1")


# What a URL may set. OpenStack's URLs often have the last two, which are of no use here.
_OPTIONS: dict[str, Callable[[str], object]] = {
    "unix_socket": str,
    "read_default_file": str,
    "read_default_group": str,
    "connect_timeout": int,
    "ssl_ca": str,
    "ssl_cert": str,
    "ssl_key": str,
    "ssl_verify_cert": _flag,
    "ssl_verify_identity": _flag,
    "ssl_check_hostname": _flag,
    "ssl_disabled": _flag,
    "charset": lambda _: "utf8mb4",
    "binary_prefix": _flag,
}


class MySQL(base.Backend):
    has_transactional_ddl = False
    # A number on some versions, and a word on others.
    is_demoted = "CAST(@@read_only AS CHAR) NOT IN ('0', 'OFF')"

    def __init__(self, address: Address, needs_primary: bool) -> None:
        self._needs_primary = needs_primary
        self._options: dict[str, Any] = {
            "charset": "utf8mb4",
            "connect_timeout": base.CONNECT_SECONDS,
        } | _options(address)
        # Closing a connection ends its transaction. The pool's own ROLLBACK logs a traceback in an outage.
        engine = create_engine(
            "mysql+pymysql://", creator=self._connect, isolation_level="AUTOCOMMIT", pool_reset_on_return=None
        )
        super().__init__(address, engine, needs_primary)

    def begin(self, connection: Connection, *, writing: bool) -> None:
        if writing:
            # The server lets a privileged user write all the same. As a condition of the head's update,
            # this would be judged again, and otherwise, by a replica that replays statements.
            base.refuse_if_demoted(connection.exec_driver_sql(f"SELECT {self.is_demoted}").scalar())
        connection.exec_driver_sql("BEGIN" if writing else "START TRANSACTION WITH CONSISTENT SNAPSHOT")

    def upsert(self, table: Table, column: str, *, only_higher: bool = False) -> Insert:
        statement = mysql.insert(table)
        new = statement.inserted[column]
        return statement.on_duplicate_key_update(
            {column: func.greatest(table.c[column], new) if only_higher else new}
        )

    def risks(self, connection: Connection) -> Iterator[str]:
        settings = {name: value for name, value in connection.exec_driver_sql(_VARIABLES)}  # noqa: C416
        galera = settings.get("wsrep_on") == "ON"
        if (flush := settings["innodb_flush_log_at_trx_commit"]) in ("0", "2"):
            crash = "a power cut on every node at once" if galera else "a crash or a power cut"
            yield f"The database has innodb_flush_log_at_trx_commit={flush}: {crash} can lose commits."
        if settings["innodb_doublewrite"] in ("OFF", "DETECT_ONLY"):
            yield "The database has innodb_doublewrite off: a power cut can damage it on most storage."
        if not galera and settings["log_bin"] == "ON" and settings["sync_binlog"] != "1":
            yield (
                f"The database has sync_binlog={settings['sync_binlog']}: "
                "after a power cut its binary log, and so its replicas, can lack acknowledged claims."
            )
        waits = "ON" in (settings.get(f"rpl_semi_sync_{word}_enabled") for word in ("master", "source"))
        if not galera and waits:
            yield (
                "The database replicates semi-synchronously, which turns asynchronous after a timeout: "
                "promoting a replica can then lose acknowledged claims."
            )
        elif not galera and connection.exec_driver_sql(_REPLICAS).scalar():
            yield "The database has an asynchronous replica: promoting it can lose acknowledged claims."
        if int(settings["max_allowed_packet"]) < _PACKET_BYTES:
            yield "The database has a max_allowed_packet under 16 MiB: large calls will fail."

    def take_time(self, connection: Connection, seconds: int) -> None:
        driver: Any = connection.connection.driver_connection
        _limit_client(driver, _variables(driver), seconds)
        connection.exec_driver_sql(f"SET innodb_lock_wait_timeout = {seconds}")
        _set_silence(driver, max(seconds, base.SILENCE_SECONDS))

    def lost_race(self, cause: BaseException) -> bool:
        return bool(cause.args) and cause.args[0] in _LOST_RACES

    def _connect(self) -> Any:
        """To the first host that will do, so that replicas with one URL all use the same node."""
        failures = []
        for host, port in self.address.hosts or [(None, None)]:
            try:
                return self._connect_to(host, port)
            except (pymysql.Error, OSError, RuntimeError) as error:
                failures.append(f"{host or 'localhost'}:{port or 3306}: {error.args[-1]}")
        raise pymysql.OperationalError(_CANNOT_CONNECT, "; ".join(failures))

    def _connect_to(self, host: str | None, port: int | None) -> Any:
        address = self.address
        connection = pymysql.connect(
            host=host,
            port=port or 0,
            user=address.user,
            password=(address.password or "").encode(),
            database=address.name,
            autocommit=True,
            client_flag=pymysql.constants.CLIENT.FOUND_ROWS,
            read_timeout=self._options["connect_timeout"],
            write_timeout=base.SILENCE_SECONDS,
            **self._options,
        )
        try:
            settings = _variables(connection)
            self.closes_idle_connections = "idle_transaction_timeout" not in settings
            if self._needs_primary and settings["read_only"] != "OFF":
                raise pymysql.OperationalError(_CANNOT_CONNECT, base.DEMOTED)
            _prepare(connection, settings)
        except BaseException:
            if connection.open:
                connection.close()
            raise
        _set_silence(connection, base.SILENCE_SECONDS)
        return connection


def _options(address: Address) -> dict[str, Any]:
    options = {}
    for key, text in address.options:
        if key not in _OPTIONS:
            raise InvalidInput(
                f"The database's URL has an unknown option {key!r}.{did_you_mean(key, _OPTIONS)}"
            )
        try:
            options[key] = _OPTIONS[key](text)
        except ValueError:
            raise InvalidInput(f"The database's URL has a bad value for {key}: {text!r}.") from None
    options.pop("binary_prefix", None)
    return _with_verification(options)


def _with_verification(options: dict[str, Any]) -> dict[str, Any]:
    """A CA means that the server's certificate and name are checked, as it does to SQLAlchemy.

    PyMySQL checks neither for `ssl_ca` alone, and no name without a CA, so it is given a finished context.
    """
    by_name = options.pop("ssl_check_hostname", options.get("ssl_verify_identity"))
    verifies = by_name or options.get("ssl_verify_cert", "ssl_ca" in options)
    if not verifies or options.get("ssl_disabled"):
        return options
    try:
        context = ssl.create_default_context(cafile=options.get("ssl_ca"))
        if "ssl_cert" in options:
            context.load_cert_chain(options["ssl_cert"], options.get("ssl_key"))
    except OSError as error:
        files = ", ".join(options[key] for key in ("ssl_ca", "ssl_cert", "ssl_key") if key in options)
        raise InvalidInput(f"Cannot use the database's TLS files ({files}): {error}") from None
    context.check_hostname = by_name is not False
    # The certificates that MySQL makes for itself do not pass the strict checks of Python 3.13.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    return {key: value for key, value in options.items() if not key.startswith("ssl_")} | {"ssl": context}


def _prepare(connection: Any, settings: dict[str, str]) -> None:
    cursor = connection.cursor()
    cursor.execute("SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ")
    cursor.execute(
        f"SET innodb_lock_wait_timeout = {base.LOCK_WAIT_SECONDS}, default_storage_engine = InnoDB, "
        "sql_mode = 'STRICT_ALL_TABLES,NO_ENGINE_SUBSTITUTION'"
    )
    _limit_client(connection, settings, base.IDLE_SECONDS)
    if settings.get("wsrep_on") == "ON":
        # Without this a node answers from what it has applied so far, and misses acknowledged writes.
        cursor.execute("SET wsrep_sync_wait = 1, wsrep_dirty_reads = OFF")
        cursor.execute("SHOW STATUS LIKE 'wsrep_ready'")
        if cursor.fetchone()[1] != "ON":
            raise pymysql.OperationalError(_CANNOT_CONNECT, "it is not part of a cluster that has a quorum")


def _variables(connection: Any) -> dict[str, str]:
    cursor = connection.cursor()
    cursor.execute(_VARIABLES)
    return dict(cursor.fetchall())


def _limit_client(connection: Any, settings: dict[str, str], seconds: int) -> None:
    """MySQL cannot tell an idle transaction from an idle connection, so there both are closed."""
    idle = "idle_transaction_timeout" if "idle_transaction_timeout" in settings else "wait_timeout"
    connection.cursor().execute(
        f"SET {idle} = {seconds}, net_read_timeout = {seconds}, net_write_timeout = {seconds}"
    )


def _set_silence(connection: Any, seconds: int) -> None:
    # PyMySQL has one limit for the greeting and for every later answer, and no public way to change it.
    connection._read_timeout = seconds

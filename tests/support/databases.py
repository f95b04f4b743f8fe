"""Real PostgreSQL, MariaDB and Galera servers on loopback, from Debian's packages, in temporary directories.

    with Postgres() as server:
        url = server.new_database()

`suites/db/setup` installs them. Each starts at once, and `close` or the end of a `with` removes it.
"""

import itertools
import os
import re
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import psycopg
import pymysql

from earmark import Unavailable

_WAIT_SECONDS = 180
_serials = itertools.count(1)
# Below the range that the kernel hands out, so that no one is given the port of a server that is restarting.
_ports = itertools.cycle(range(10_000 + os.getpid() % 200 * 100, 10_100 + os.getpid() % 200 * 100))


def free_port():
    for port in itertools.islice(_ports, 100):
        with suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return port
    raise RuntimeError("No free port")


def wait_until(condition, what, seconds=_WAIT_SECONDS):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"Gave up waiting for {what}")
        time.sleep(0.05)
    return result


def patiently(call):
    def attempt():
        try:
            return [call()]
        except Unavailable:
            return None

    return wait_until(attempt, "the call to be served")[0]


def _send(pid, number):
    """A process is stopped only once one of its threads has run, and told the others."""

    def is_stopped():
        states = (
            stat.read_text().rpartition(") ")[2][0] for stat in Path(f"/proc/{pid}/task").glob("*/stat")
        )
        with suppress(FileNotFoundError, ProcessLookupError):
            return all(state in "TZ" for state in states)

    with suppress(ProcessLookupError):
        os.kill(pid, number)
    if number == signal.SIGSTOP:
        wait_until(is_stopped, f"process {pid} to stop")


class _Database:
    """One server process, which may be killed and started again on the same data and port."""

    def __init__(self, account):
        # Neither server runs as root.
        self._as = {"user": account, "group": account, "extra_groups": []} if os.geteuid() == 0 else {}
        self.home = Path(tempfile.mkdtemp(prefix=f"earmark-{account}-"))
        if self._as:
            shutil.chown(self.home, account, account)
        self.data, self.port, self.process = self.home / "data", free_port(), None

    @property
    def log(self):
        return (self.home / "log").read_text(errors="replace")

    def new_database(self):
        """The URL of an empty database."""
        name = f"earmark{next(_serials)}"
        self.sql(f"CREATE DATABASE {name}")
        return f"{self.scheme}://{self.user}@127.0.0.1:{self.port}/{name}"

    def start(self, *flags):
        """Returns when the server answers."""
        self.launch(*flags)
        wait_until(self._answers, f"the database in {self.home}")

    def launch(self, *flags):
        with (self.home / "log").open("a") as log:
            self.process = subprocess.Popen(
                [*self._command(), *flags], stdout=log, stderr=log, cwd=self.home, **self._as
            )

    def signal(self, number):
        """To the server and its children, as PostgreSQL has one for each connection."""
        pid = self.process.pid
        children = Path(f"/proc/{pid}/task/{pid}/children")
        _send(pid, signal.SIGSTOP)
        for target in (*map(int, children.read_text().split()), pid):
            _send(target, number)

    def kill(self):
        if self.process is not None and self.process.poll() is None:
            self.signal(signal.SIGCONT)
            self.process.send_signal(self._abrupt)
            self.process.wait()

    def close(self):
        self.kill()
        shutil.rmtree(self.home, ignore_errors=True)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def _answers(self):
        if self.process.poll() is not None:
            raise RuntimeError(f"The database did not start:\n{self.log[-4000:]}")
        with suppress(psycopg.OperationalError, pymysql.Error):
            return self.sql("SELECT 1")

    def _run(self, *command):
        done = subprocess.run(command, cwd=self.home, capture_output=True, text=True, **self._as)
        if done.returncode:
            raise RuntimeError(f"{command[0]} failed:\n{done.stdout}{done.stderr}")
        return done.stdout + done.stderr


class Postgres(_Database):
    """`settings` are those of postgresql.conf. With `primary`, this is a synchronous standby of that one."""

    scheme, user = "postgresql", "postgres"
    # An immediate shutdown ends every process with no checkpoint, so the next start is a crash recovery.
    _abrupt = signal.SIGQUIT

    def __init__(self, primary=None, **settings):
        found = sorted(Path("/usr/lib/postgresql").glob("*/bin/postgres"), key=lambda p: float(p.parts[-3]))
        if not found:
            raise RuntimeError("PostgreSQL is not installed: run suites/db/setup")
        super().__init__("postgres")
        self._bin = found[-1].parent
        self._settings = {"listen_addresses": "127.0.0.1", "unix_socket_directories": "", **settings}
        try:
            self._create(primary)
        except BaseException:
            self.close()
            raise

    def sql(self, statement, database="postgres"):
        where = {"host": "127.0.0.1", "port": self.port, "user": self.user, "dbname": database}
        with psycopg.connect(**where, autocommit=True, connect_timeout=10) as connection:
            cursor = connection.execute(statement)
            return cursor.fetchall() if cursor.description else None

    @contextmanager
    def read_only(self):
        self._set_read_only("on")
        try:
            yield
        finally:
            self._set_read_only("off")

    def _set_read_only(self, value):
        self.sql(f"ALTER SYSTEM SET default_transaction_read_only = {value}")
        self.sql("SELECT pg_reload_conf()")
        wait_until(lambda: self.sql("SHOW default_transaction_read_only") == [(value,)], "the new setting")

    def promote(self):
        self.sql("SELECT pg_promote(true, 120)")

    def _create(self, primary):
        if primary is None:
            self._run(
                self._bin / "initdb", "-N", "-A", "trust", "-U", self.user, "-E", "UTF8", "-D", self.data
            )
            self.start()
            return
        source = f"host=127.0.0.1 port={primary.port} user={self.user}"
        self._run(self._bin / "pg_basebackup", "-N", "-R", "-c", "fast", "-d", source, "-D", self.data)
        self.start()
        primary.sql("ALTER SYSTEM SET synchronous_standby_names = '*'")
        primary.sql("SELECT pg_reload_conf()")
        wait_until(
            lambda: primary.sql("SELECT sync_state FROM pg_stat_replication") == [("sync",)], "a standby"
        )

    def _command(self):
        settings = (f"--{name}={value}" for name, value in self._settings.items())
        return [self._bin / "postgres", "-D", self.data, "-p", str(self.port), *settings]


class MariaDB(_Database):
    """`settings` are those of my.cnf. With `copy_of`, it has a stopped server's data, and is not started."""

    scheme, user = "mysql", "root"
    _abrupt = signal.SIGKILL

    def __init__(self, copy_of=None, **settings):
        if not Path("/usr/sbin/mariadbd").exists():
            raise RuntimeError("MariaDB is not installed: run suites/db/setup")
        super().__init__("mysql")
        self.settings = {"innodb_log_file_size": "32M", **settings}
        try:
            self._create(copy_of)
        except BaseException:
            self.close()
            raise

    def sql(self, statement, database=None):
        where = {"host": "127.0.0.1", "port": self.port, "user": self.user, "database": database}
        with closing(pymysql.connect(**where, autocommit=True, ssl_disabled=True)) as connection:
            cursor = connection.cursor()
            cursor.execute(statement)
            return list(cursor.fetchall())

    @contextmanager
    def read_only(self):
        self.sql("SET GLOBAL read_only = ON")
        try:
            yield
        finally:
            self.sql("SET GLOBAL read_only = OFF")

    def stop(self):
        self.process.terminate()
        self.process.wait(_WAIT_SECONDS)

    def _create(self, copy_of):
        if copy_of is not None:
            self._run("cp", "-a", "--sparse=always", copy_of.data, self.data)
            return
        self._run(
            "mariadb-install-db", "--no-defaults", f"--datadir={self.data}", "--skip-test-db",
            "--skip-name-resolve", "--auth-root-authentication-method=normal", "--innodb-log-file-size=32M",
        )  # fmt: skip
        self.start()

    def _command(self):
        return [
            "/usr/sbin/mariadbd", "--no-defaults", f"--datadir={self.data}", f"--port={self.port}",
            "--bind-address=127.0.0.1", "--skip-name-resolve", f"--socket={self.home}/socket",
            *(f"--{name}={value}" for name, value in self.settings.items()),
        ]  # fmt: skip


class MySQL(MariaDB):
    """Oracle's server, which Debian does not package. The variable MYSQLD names its `mysqld`."""

    def _create(self, copy_of):
        self.settings = {"mysqlx": "OFF"}
        self._run(os.environ["MYSQLD"], "--no-defaults", "--initialize-insecure", f"--datadir={self.data}")
        self.start()

    def _command(self):
        # Its first account is root@localhost, which needs the name of 127.0.0.1.
        return [
            os.environ["MYSQLD"],
            *(flag for flag in super()._command()[1:] if flag != "--skip-name-resolve"),
        ]


class Galera:
    """Three MariaDB nodes, each of which takes writes."""

    def __init__(self):
        self.nodes = []
        try:
            self._create()
        except BaseException:
            self.close()
            raise

    def new_database(self):
        """A URL that lists every node."""
        return self.url(self.nodes[0].new_database())

    def url(self, database, first=0):
        """The same database, by way of the node `first` while that one is up."""
        nodes = self.nodes[first:] + self.nodes[:first]
        hosts = ",".join(f"127.0.0.1:{node.port}" for node in nodes)
        return f"mysql://root@{hosts}/{database.rpartition('/')[2]}"

    def rejoin(self, node):
        """Start a node that was killed. It fetches only what it missed."""
        recovery = node._run(*node._command(), "--wsrep-recover")
        node.start(f"--wsrep-start-position={re.search(r'Recovered position: (.+)', recovery)[1]}")
        self._wait_for_all()

    def close(self):
        for node in self.nodes:
            node.close()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def _create(self):
        """The others start from a copy of the first, which is quicker than a transfer of its state."""
        first, ports = MariaDB(), [free_port() for _ in range(3)]
        self.nodes.append(first)
        first.stop()
        first.settings |= self._settings(ports[0], ports)
        first.start("--wsrep-new-cluster")
        first.stop()
        for port in ports[1:]:
            self.nodes.append(MariaDB(first, **self._settings(port, ports)))
        first.start("--wsrep-new-cluster")
        for node in self.nodes[1:]:
            node.start()
        self._wait_for_all()

    def _wait_for_all(self):
        status = "SHOW STATUS WHERE Variable_name IN ('wsrep_cluster_size', 'wsrep_local_state_comment')"
        wait_until(
            lambda: all({value for _, value in node.sql(status)} == {"3", "Synced"} for node in self.nodes),
            "three nodes in step",
        )

    @staticmethod
    def _settings(port, ports):
        transfers = f"127.0.0.1:{free_port()}"
        return {
            "wsrep_on": "ON",
            "wsrep_provider": "/usr/lib/galera/libgalera_smm.so",
            "wsrep_cluster_address": "gcomm://" + ",".join(f"127.0.0.1:{other}" for other in ports),
            "wsrep_node_address": f"127.0.0.1:{port}",
            "wsrep_sst_method": "rsync",
            "wsrep_sst_receive_address": f"127.0.0.1:{free_port()}",
            "wsrep_provider_options": f"gmcast.listen_addr=tcp://127.0.0.1:{port};ist.recv_addr={transfers};"
            f"ist.recv_bind={transfers};gcache.size=256M",
            "binlog_format": "ROW",
            "innodb_autoinc_lock_mode": 2,
        }

"""Runs tests built on Nova's functional fixtures against a Placement API outside the process.

    .cache/openstack/bin/python suites/openstack/nova_functional.py nova.tests.functional.test_server_group

A name is a module, class or method: Nova's own, or one of ours in a folder given by --path. By default each
test gets a new, empty Earmark. A test finds its address in `os.environ["PLACEMENT_URL"]`. Nova is not
edited: its Placement fixture is pointed elsewhere in memory. The exit status is 0 if all ran and passed.
"""

import argparse
import contextlib
import logging
import os
import re
import shlex
import signal
import socket
import subprocess
import sys
import tempfile
import time
import unittest
import warnings
from pathlib import Path

EARMARK = Path(__file__).parents[2] / ".venv/bin/earmark"
SERVE = f"{shlex.quote(str(EARMARK))} serve --listen 127.0.0.1:{{port}} --db {{dir}}/db --auth noauth2"
PATIENCE_SECONDS = 120


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    where = parser.add_mutually_exclusive_group()
    where.add_argument("--server", default=SERVE, help="a command to start for each test: {port}, {dir}")
    where.add_argument("--endpoint", help="a running server, which all the tests then share")
    where.add_argument("--stock", action="store_true", help="Nova's own in-process Placement, as a baseline")
    parser.add_argument("--path", action="append", default=[], help="a folder to import tests from")
    parser.add_argument("-k", default="", metavar="REGEX", help="only the tests whose id matches")
    parser.add_argument("names", nargs="+")
    return parser.parse_args()


def import_nova(outside):
    """Import Nova's fixtures as its own test runner would, and adapt them to an installed wheel."""
    del sys.argv[1:]  # Nova reads it.
    # Nova's functional tests hang in its threading mode.
    os.environ.update(OS_NOVA_DISABLE_EVENTLET_PATCHING="false", no_proxy="127.0.0.1")
    for name, value in {"OS_TEST_TIMEOUT": "600", "OS_STDOUT_CAPTURE": "1", "OS_STDERR_CAPTURE": "1"}.items():
        os.environ.setdefault(name, value)
    warnings.simplefilter("ignore")  # Those of Nova's imports. Each test sets its own filters.
    import loopback
    import nova.tests.functional  # noqa: F401  It patches the standard library, so it comes first.

    loopback.confine()
    import fixtures
    from nova.tests.fixtures.conf import ConfFixture
    from nova.tests.functional.integrated_helpers import InstanceHelperMixin
    from placement.tests.functional.fixtures.placement import PlacementFixture

    # It reports each pool's end after the test has stopped capturing the log.
    logging.getLogger("nova.thread_pool_factory").disabled = True
    configure = ConfFixture.setUp

    def configure_for_a_wheel(self):
        configure(self)
        self.conf.set_default("api_paste_config", f"{sys.prefix}/etc/nova/api-paste.ini", group="wsgi")

    def use_outside_placement(self):
        fixtures.Fixture.setUp(self)
        self.endpoint = os.environ["PLACEMENT_URL"]

    ConfFixture.setUp = configure_for_a_wheel
    if outside:
        PlacementFixture.setUp = use_outside_placement
    for name, helper in list(vars(InstanceHelperMixin).items()):
        if name.startswith("_wait_"):
            setattr(InstanceHelperMixin, name, patient(helper))


def patient(wait):
    """Nova's helpers poll for about five seconds, which a loaded machine can miss."""

    def keep_waiting(*args, **kwargs):
        deadline = time.monotonic() + PATIENCE_SECONDS
        while time.monotonic() < deadline:
            with contextlib.suppress(AssertionError):
                return wait(*args, **kwargs)
            time.sleep(0.5)
        return wait(*args, **kwargs)

    return keep_waiting


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextlib.contextmanager
def serving(command):
    port = free_port()
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile("w+") as log:
        words = [word.format(port=port, dir=folder) for word in shlex.split(command)]
        server = subprocess.Popen(words, stdout=log, stderr=log)
        try:
            deadline = time.monotonic() + PATIENCE_SECONDS
            while not is_listening(port):
                if server.poll() is not None or time.monotonic() > deadline:
                    log.seek(0)
                    raise SystemExit(f"The server did not start:\n{log.read()[-3000:]}")
                time.sleep(0.1)
            yield f"http://127.0.0.1:{port}"
        finally:
            server.terminate()
            server.wait()


def each_test(suite):
    for test in suite:
        yield from each_test(test) if isinstance(test, unittest.TestSuite) else [test]


def run(test, placement):
    """Print and return the outcome of one test."""
    result, started = unittest.TestResult(), time.monotonic()
    with placement as url:
        os.environ["PLACEMENT_URL"] = url or ""
        test.run(result)
    outcome = "FAILED" if not result.wasSuccessful() else "skipped" if result.skipped else "passed"
    print(f"{outcome} {time.monotonic() - started:5.1f} s {test.id()}", flush=True)
    for _, report in result.errors + result.failures:
        print(report[-int(os.environ.get("REPORT_CHARACTERS", "4000")) :], flush=True)
    return outcome


def main():
    options = parse_arguments()
    import_nova(outside=not options.stock)
    sys.path += options.path
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the server is stopped too
    suite = unittest.defaultTestLoader.loadTestsFromNames(options.names)
    tests = list({test.id(): test for test in each_test(suite) if re.search(options.k, test.id())}.values())
    del suite
    outcomes = []
    while tests:  # A finished test holds a whole cloud, so none is kept.
        shared = options.stock or options.endpoint
        placement = contextlib.nullcontext(options.endpoint) if shared else serving(options.server)
        outcomes.append(run(tests.pop(0), placement))
    print(", ".join(f"{outcomes.count(word)} {word}" for word in ("passed", "FAILED", "skipped")))
    return 0 if "passed" in outcomes and "FAILED" not in outcomes else 1


if __name__ == "__main__":
    sys.exit(main())

"""Faults that are dealt to a deployment under `earmark verify`. Each returns once commits have resumed."""

import itertools
import signal

from suites.db.relay import WAYS
from tests.support.databases import wait_until


def kill_a_replica(deployment, at):
    deployment.replicas[at].kill()
    deployment.go_on()
    deployment.restart(at)
    deployment.go_on()


def pause_a_replica(deployment, at):
    """The others must commit while it is stopped, whatever lock it holds."""
    process = deployment.replicas[at].process
    process.send_signal(signal.SIGSTOP)
    try:
        deployment.go_on()
    finally:
        process.send_signal(signal.SIGCONT)
    deployment.go_on()


def crash_the_database(deployment, server):
    server.kill()
    server.start()
    deployment.go_on()


def kill_a_node(deployment, galera, node):
    node.kill()
    try:
        deployment.go_on(150)
    finally:
        galera.rejoin(node)
    deployment.go_on()


def cut_commits(deployment, relay, each=3):
    goal = relay.cuts.total() + each * len(WAYS)
    relay.way = itertools.cycle([way for cut in WAYS for way in (cut, None, None)]).__next__
    wait_until(lambda: relay.cuts.total() >= goal or not deployment.is_verifying, "commits to cut")
    relay.way = lambda: None
    deployment.go_on()

"""Keeps an OpenStack process on loopback. It runs in .cache/openstack.

Call `confine()` before importing `nova.conf`, or start a service through this file:

    .cache/openstack/bin/python suites/openstack/loopback.py nova.cmd.compute:main --config-file nova.conf
"""

import ipaddress
import pkgutil
import sys

ADDRESSED = {"socket.bind", "socket.connect", "socket.sendmsg", "socket.sendto"}
LOOKUPS = {"socket.getaddrinfo", "socket.gethostbyaddr", "socket.gethostbyname"}


def is_loopback(host):
    if isinstance(host, bytes):
        host = host.decode()
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host in (None, "localhost")


def _refuse_other_hosts(event, arguments):
    if event in LOOKUPS:
        host = arguments[0]
    elif event in ADDRESSED and isinstance(arguments[1], tuple) and isinstance(arguments[1][0], str):
        host = arguments[1][0]
    else:
        return
    if not is_loopback(host):
        raise OSError(f"This process stays on loopback: {event} for {host!r} was refused")


def confine():
    sys.addaudithook(_refuse_other_hosts)
    from oslo_utils import netutils

    # On import, nova.conf guesses `my_ip` by connecting a UDP socket to an outside address.
    netutils.get_my_ipv4 = lambda: "127.0.0.1"
    netutils.get_my_ipv6 = lambda: "::1"


if __name__ == "__main__":
    del sys.argv[0]
    confine()
    sys.exit(pkgutil.resolve_name(sys.argv[0])())

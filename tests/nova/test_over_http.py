"""What Nova's processes rely on in the server itself."""

import socket


def test_discovery_leaves_no_connection_for_forked_scheduler_workers_to_share(server):
    with socket.create_connection(("127.0.0.1", server.port), timeout=60) as connection:
        connection.sendall(b"GET / HTTP/1.1\r\nHost: placement\r\n\r\n")
        reply = connection.makefile("rb").read()
    assert b"connection: close" in reply.lower()
    assert b'"versions"' in reply

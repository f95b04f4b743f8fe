"""Ways into Nova that it has no command for. They run in .cache/openstack, through loopback.py."""

import socketserver
import sys
from wsgiref import simple_server


def create_databases():
    """The four `nova-manage` commands of a new cloud, in one process."""
    cell0 = sys.argv.pop(1)
    from nova.cmd import manage  # isort: skip  (It must come first.)
    from nova import config, objects

    config.parse_args(sys.argv)
    objects.register_all()
    manage.ApiDbCommands().sync()
    cells = manage.CellV2Commands()
    return cells.map_cell0(cell0) or cells.create_cell(name="cell1") or manage.DbCommands().sync()


def serve_api():
    """Nova ships its API only as a WSGI application."""
    port = int(sys.argv.pop(1))
    from nova.wsgi.osapi_compute import application

    class Server(socketserver.ThreadingMixIn, simple_server.WSGIServer):
        request_queue_size = 64

    simple_server.make_server("127.0.0.1", port, application, Server).serve_forever()

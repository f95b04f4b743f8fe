"""Ways into Nova that it has no command for. They run in .cache/openstack, through loopback.py."""

import socketserver
import sys
from wsgiref import simple_server

# With `authtoken` taken out of its pipeline, the API believes these.
ADMIN = {
    "HTTP_X_AUTH_TOKEN": "admin",
    "HTTP_X_USER_ID": "u" * 32,
    "HTTP_X_PROJECT_ID": "p" * 32,
    "HTTP_X_ROLES": "admin,member,reader",
}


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

    def as_admin(environ, start_response):
        return application(environ | ADMIN, start_response)

    simple_server.make_server("127.0.0.1", port, as_admin, Server).serve_forever()

"""Serves stock Placement on a free loopback port, from SQLite in memory. It runs in .cache/openstack.

It prints its URL, and ends when its standard input closes.
"""

import functools
import gc
import logging
import os
import sys
import threading
from wsgiref.simple_server import WSGIRequestHandler, make_server

import jsonschema
import sqlalchemy
from oslo_config import cfg
from placement import conf, db_api, deploy
from placement.db.sqlalchemy import migration
from stock_mends import mendable


class Quiet(WSGIRequestHandler):
    def log_message(self, *_):
        pass


def application():
    config = cfg.ConfigOpts()
    conf.register_opts(config)
    config.set_override("auth_strategy", "noauth2", group="api")
    config.set_override("connection", "sqlite://", group="placement_database")
    config([], default_config_files=[], default_config_dirs=[])
    db_api.configure(config)
    migration.create_schema()
    return mendable(deploy.loadapp(config))


def spare_repeated_work():
    """Half of stock's time goes into checking its own schemas, and naming its tables, anew for each call."""
    jsonschema.validators.validator_for({}).check_schema = lambda schema: None
    sqlalchemy.alias = functools.cache(sqlalchemy.alias)
    gc.freeze()
    gc.set_threshold(50_000)


def end_with_input():
    sys.stdin.read()
    os._exit(0)


if __name__ == "__main__":
    logging.disable(logging.CRITICAL)
    threading.Thread(target=end_with_input, daemon=True).start()
    server = make_server("127.0.0.1", 0, application(), handler_class=Quiet)
    spare_repeated_work()
    print(f"http://127.0.0.1:{server.server_port}", flush=True)
    server.serve_forever()

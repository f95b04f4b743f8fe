"""Runs the `openstack` client once for each line of input, in one process, as most of its time is importing.

It runs in .cache/openstack, and answers each line with one of JSON: the status, the output and the errors.
"""

import io
import json
import logging
import shlex
import sys
from contextlib import redirect_stderr, redirect_stdout

from openstackclient.shell import main


def run():
    for line in sys.stdin:
        with redirect_stdout(io.StringIO()) as output, redirect_stderr(io.StringIO()) as errors:
            logging.getLogger().handlers.clear()
            try:
                status = main(shlex.split(line))
            except SystemExit as error:
                status = error.code
        print(json.dumps([status, output.getvalue(), errors.getvalue()]), flush=True)

import json
import logging
import sys

import pytest

from earmark.api.service.tokens import new_secret
from earmark.server.logs import Formatter
from tests.support.servers import Server


def test_a_request_is_a_line_of_json_with_its_id_and_no_secret(tmp_path):
    theirs = "req-00000000-0000-4000-8000-000000000000"
    flags = ("--log-format", "json", "--log-requests", "refused")
    with Server(tmp_path / "e.db", *flags, auth="token") as server, server.http() as http:
        http.get("/v1/claims")
        missing = http.get("/v1/claims/a", headers={"X-OpenStack-Request-Id": theirs})
        http.get(f"/v1/claims/{server.token}?token=hunter2", headers={"X-Auth-Token": "hunter2"})
    first, second = (line for line in map(json.loads, server.log.splitlines()) if "status" in line)
    assert first["request_id"] == missing.headers["x-openstack-request-id"]
    assert (first["path"], first["status"], first["caller"]) == ("/v1/claims/a", 404, "admin")
    assert (first["global_request_id"], second["status"]) == (theirs, 401)
    assert server.token not in server.log
    assert "hunter2" not in server.log


def formatted(form, message):
    try:
        raise ValueError(message)
    except ValueError:
        record = logging.LogRecord("earmark", logging.ERROR, "", 0, "%s", (message,), sys.exc_info())
    record.fields = {"path": message}
    return Formatter(form).format(record)


@pytest.mark.parametrize("form", ["text", "json"])
def test_a_secret_that_an_error_quotes_is_kept_out(form):
    secret = new_secret()
    text = formatted(form, f"postgresql://earmark:hunter@2@db/earmark?password=hunter3 refused {secret}")
    assert "postgresql://earmark:***@db/earmark" in text
    assert "hunter" not in text
    assert secret[4:] not in text


def test_a_callers_text_cannot_pass_for_a_record():
    forged = "x\n2030-01-01T00:00:00 INFO All is well\r\u2028again"
    assert len(formatted("json", forged).splitlines()) == 1
    assert all(line.startswith(" ") for line in formatted("text", forged).splitlines()[1:])

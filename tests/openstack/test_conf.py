import pytest

from earmark import InvalidInput
from earmark.openstack.placement_conf import read_conf
from earmark.server.access import access_for
from earmark.server.options import Options

TEXT = """\
[DEFAULT]
debug = True
[api]
auth_strategy = noauth2
[placement_database]
connection = mysql+pymysql://placement:pa$$word@db/placement
sync_on_startup = true
[placement]
randomize_allocation_candidates = true
allocation_conflict_retry_count = 10
max_allocation_candidates = 500
[cors]
allowed_origin = https://a.example, https://b.example
"""


@pytest.fixture
def conf_of(tmp_path):
    def read(text, encoding="utf-8"):
        (tmp_path / "placement.conf").write_bytes(text.encode(encoding))
        return read_conf([tmp_path / "placement.conf"])

    return read


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_a_placement_conf_is_read_as_it_is(conf_of, encoding, newline):
    conf = conf_of(TEXT.replace("\n", newline), encoding)
    assert conf.auth_strategy == "noauth2"
    assert (conf.settings.randomize_allocation_candidates, conf.settings.max_allocation_candidates) == (
        True,
        500,
    )
    assert conf.database == "mysql+pymysql://placement:pa$word@db/placement"
    assert conf.cors.allowed_origin == ("https://a.example", "https://b.example")


@pytest.mark.parametrize(
    ("query", "whole"), [("", "?ssl_ca=/ca.pem"), ("?charset=utf8", "?charset=utf8&ssl_ca=/ca.pem")]
)
def test_connection_parameters_join_the_url(conf_of, query, whole):
    section = "[placement_database]\nconnection_parameters = ssl_ca=/ca.pem\n"
    assert conf_of(section).database is None
    assert conf_of(f"{section}connection = mysql://db/p{query}").database == f"mysql://db/p{whole}"


def test_the_directory_beside_the_file_overrides_it(conf_of, tmp_path):
    (tmp_path / "placement.conf.d").mkdir()
    (tmp_path / "placement.conf.d/10.conf").write_text("[api]\nauth_strategy = keystone")
    assert conf_of(TEXT).auth_strategy == "keystone"


def test_keystone_is_implied_only_where_it_is_configured(conf_of):
    assert conf_of("[keystone_authtoken]\nauth_type = password").auth_strategy == "keystone"
    assert conf_of("[cors]\nmax_age = 5").auth_strategy is None


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("[api\n", r"placement\.conf:1"),
        ("[api]\nauth_strategy = none", "auth_strategy"),
        ("[cors]\nmax_age = soon", "max_age"),
        ("[oslo_policy]\nenforce_new_defaults = perhaps", "enforce_new_defaults"),
        ("[keystone_authtoken]\n", "needs auth_type"),
        ("[keystone_authtoken]\nauth_type = passwd", "passwd"),
        ("[keystone_authtoken]\nauth_type = password", "auth_url"),
    ],
)
def test_a_mistake_in_it_is_named(conf_of, text, words):
    with pytest.raises(InvalidInput, match=words):
        access_for(None, Options("db", auth="keystone", conf=conf_of(text)))


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(InvalidInput, match=r"absent\.conf: .*No such file"):
        read_conf([tmp_path / "absent.conf"])


@pytest.mark.parametrize("fields", [{"auth": "keystone"}, {"url_prefix": "x"}, {"url_prefix": "/v1"}])
def test_flags_that_cannot_work_are_refused(fields):
    with pytest.raises(InvalidInput):
        Options("db", **fields).check()

"""The overrides, through Kolla-Ansible's own role and variables. No container engine runs."""

import getpass
import json
import shutil

import pytest

from earmark.openstack.placement_conf import read_conf
from suites.deploy.tools import DEPLOY, EARMARK, PYTHON_TOOLS, run, serving, status_of
from tests.openstack.test_transfer import old_database
from tests.support.databases import free_port

KOLLA = PYTHON_TOOLS / "share/kolla-ansible"
START = DEPLOY / "kolla/extend_start.sh"
PLAY = """
- hosts: placement-api
  tasks:
    - include_role: {name: placement, tasks_from: config, public: true}
      vars: {project_name: placement}
    - copy:
        content: "{{ placement_services['placement-api'].image }}"
        dest: "{{ node_config_directory }}/image"
"""


@pytest.fixture(scope="module")
def rendered(tmp_path_factory):
    """The folder that Kolla-Ansible writes on a controller, with TLS to the database and the backend."""
    folder = tmp_path_factory.mktemp("kolla")
    ansible = shutil.copytree(KOLLA / "ansible", folder / "ansible")
    (ansible / "earmark.yml").write_text(PLAY)
    settings = {
        "ansible_become": False,
        "ansible_python_interpreter": str(PYTHON_TOOLS / "bin/python"),
        "CONFIG_DIR": str(DEPLOY / "kolla"),
        "node_config_directory": str(folder),
        "config_owner_user": getpass.getuser(),
        "config_owner_group": getpass.getuser(),
        "network_interface": "lo",
        "kolla_internal_vip_address": "127.0.0.2",
        "kolla_same_external_internal_vip": True,  # Its default needs a collection from Galaxy.
        "kolla_enable_tls_backend": True,
        "database_enable_tls_internal": True,
        "placement_copy_certs": False,
        "openstack_cacert": "/etc/ssl/ca.pem",
        "placement_database_password": "secret",
        "placement_keystone_password": "secret",
        "nova_api_database_password": "secret",
        "memcache_secret_key": "secret",
    }
    run(
        PYTHON_TOOLS / "bin/ansible-playbook",
        f"--inventory={ansible}/inventory/all-in-one",
        f"--extra-vars=@{DEPLOY}/kolla/globals.d/earmark.yml",
        f"--extra-vars={json.dumps(settings)}",
        ansible / "earmark.yml",
        cwd=folder,
        ANSIBLE_GATHER_SUBSET="!all,network",
        HOME=str(folder),
        LC_ALL="C.UTF-8",
    )
    return folder


def test_kolla_ansible_writes_a_placement_conf_that_earmark_can_start_from(rendered):
    conf = read_conf([rendered / "placement-api/placement.conf"])
    assert conf.database == "mysql+pymysql://placement:secret@127.0.0.2:3306/placement?ssl_ca=/etc/ssl/ca.pem"
    assert conf.earmark.database == "mysql://placement:secret@127.0.0.2:3306/earmark?ssl_ca=/etc/ssl/ca.pem"
    assert (conf.earmark.listen, conf.earmark.native_listen) == ("127.0.0.1:8780", "127.0.0.1:8781")
    assert (conf.auth_strategy, conf.oslo_logs, conf.proxy_headers) == ("keystone", True, True)
    copied = json.loads((rendered / "placement-api/config.json").read_text())["config_files"]
    assert {str(conf.earmark.tls_cert), str(conf.earmark.tls_key)} <= {file["dest"] for file in copied}
    assert "/earmark-placement-api:" in (rendered / "image").read_text()


def test_the_start_script_syncs_imports_and_serves(tmp_path):
    run("shellcheck", START, *(DEPLOY / "bin").iterdir())
    programs = shutil.copytree(DEPLOY / "bin", tmp_path / "bin")
    (programs / "earmark").symlink_to(EARMARK)
    port = free_port()
    (tmp_path / "placement.conf").write_text(
        f"[placement_database]\nconnection = sqlite:///{old_database(tmp_path / 'stock.db')}\n"
        f"[earmark]\ndatabase = {tmp_path}/own.db\nlisten = 127.0.0.1:{port}\n"
    )
    # As Kolla's own script does, less the change to a user that this machine lacks.
    start = ["bash", "-euc", f"CMD=uwsgi; . {START}; exec ${{CMD#*--init-groups }}"]
    where = {"cwd": tmp_path, "EARMARK_BIN": str(programs), "OS_PLACEMENT_CONFIG_DIR": str(tmp_path)}
    assert "up to date" in run(*start, KOLLA_BOOTSTRAP="", **where)
    assert "nothing to migrate" in run(*start, KOLLA_OSM="", **where)
    assert "Result: Failure" in run(programs / "placement-status", "upgrade", "check", status=2, **where)
    assert "verified 2 providers" in run(*start, EARMARK_IMPORT="--replace", **where)
    with serving(*start, port=port, **where):
        assert status_of(port, "/") == 200  # HAProxy's check

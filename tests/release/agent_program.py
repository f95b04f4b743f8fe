"""The agent and the hook of release 0143adc, on that release's fake host, against a server.

Usage, with the release first on the path: agent_program.py URL TOKEN FOLDER
"""

import sys
from pathlib import Path

import earmark
from tests.agent.fake_sysfs import A100, L40S, T4
from tests.agent.rig import Host

URL, TOKEN, FOLDER = sys.argv[1:]
ADMIN = earmark.connect(URL, token=TOKEN)


class OverHttp:
    """Stands where the rig has a ledger in memory. The host calls with a token of its own."""

    actor = None

    def __init__(self, host):
        secret = ADMIN.create_token(host, "host", host=host).secret
        self.clients = {"admin": ADMIN, "host": earmark.connect(URL, token=secret)}

    def send(self, request):
        return self.clients[self.actor.role]._transport.send(request)


def serve_a_vm(name, board, style, profile):
    host = Host(OverHttp(name), Path(FOLDER, name), name)
    gpu = host.sysfs.add_gpu("41", board, style)
    room = host.settle().view.available[profile]
    host.run(f"{name}-vm", profile)
    host.settle()
    assert ADMIN.get_claim(f"{name}-vm").state == "active"
    assert list(host.sysfs.devices().values()) == [profile]
    assert [domain.running for domain in ADMIN.evidence(name).domains] == [True]

    made = host.sysfs.devices()
    host.reboot()
    host.sysfs.enable(gpu)
    host.settle().libvirt.start(f"{name}-vm")
    assert host.sysfs.devices() == made
    assert not host.settle().view.agent.reconciling

    host.delete(f"{name}-vm")
    assert host.remnants == [("cleaning", profile)]
    assert (host.settle().remnants, host.sysfs.devices()) == ([], {})
    assert host.view.available[profile] == room

    host.sysfs.make(gpu, profile, (gpu.vfs or [None])[0], None if style == "vendor" else host.view.uuid)
    assert host.settle(600).remnants == [("foreign", profile)]
    print(name, room)


serve_a_vm("classic", T4, "classic", "T4-4Q")
serve_a_vm("sriov", A100, "sriov", "A100-20C")
serve_a_vm("vendor", L40S, "vendor", "L40S-12Q")

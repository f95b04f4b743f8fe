"""Runs the commands of docs/openstack.md, in their order, as its reader would type them."""

import json
import re
import shlex
import subprocess
import sys
from pathlib import Path

from suites.openstack.clients.services import confined, environment
from suites.openstack.nova.cloud import ROOT

PAGE = (ROOT / "docs/openstack.md").read_text()
PROGRAMS = {"placement-manage": "placement.cmd.manage:main", "openstack": "openstackclient.shell:main"}
# Installing is suites/install's part, and this cloud has no Keystone to issue a token.
NOT_HERE = {'pip install ".[openstack,mysql]"': "true", "$(openstack token issue -f value -c id)": "admin"}


def blocks(language):
    return re.findall(rf"```{language}\n(.*?)```", PAGE, re.DOTALL)


class Manual:
    """`names` maps the page's examples to this cloud's files, addresses and hosts."""

    def __init__(self, folder, nova_url):
        self.names = dict(NOT_HERE)
        self.unread = [line for block in blocks("sh") for line in block.splitlines()]
        self._folder = folder
        self._exports = []
        programs = folder / "bin"
        programs.mkdir()
        for name, entry in PROGRAMS.items():
            (programs / name).write_text(f'#!/bin/sh\nexec {shlex.join(map(str, confined(entry)))} "$@"\n')
            (programs / name).chmod(0o755)
        self.environment = environment(folder)
        self.environment["PATH"] = f"{programs}:{Path(sys.executable).parent}:{self.environment['PATH']}"
        admin = {"auth_type": "admin_token", "auth": {"token": "admin", "endpoint": nova_url}}
        (folder / "clouds.yaml").write_text(json.dumps({"clouds": {"admin": admin}}))

    def filled_in(self, text):
        for example, real in self.names.items():
            text = text.replace(example, str(real))
        return text

    def next_command(self, words):
        """The page's next command, which must have these words. `export` lines are kept for later."""
        while self.unread[0].startswith("export "):
            self._exports.append(self.unread.pop(0))
        assert words in self.unread[0]
        return self.unread.pop(0)

    def script(self, command):
        return ["bash", "-ec", self.filled_in("\n".join([*self._exports, f"exec {command}"]))]

    def run(self, command, status=0):
        """Returns standard output and standard error."""
        done = subprocess.run(
            self.script(command), env=self.environment, cwd=self._folder, capture_output=True, text=True
        )
        print(f"$ {command}\n{done.stderr}{done.stdout}")
        assert done.returncode == status
        return done.stdout, done.stderr

    def follow(self, words, status=0):
        return "".join(self.run(self.next_command(words), status))

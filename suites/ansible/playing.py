"""Real ansible-core, with the collection installed as a user would install it."""

import json
import os
import re
import subprocess
from pathlib import Path

ROOT = Path(__file__).parents[2]
PROGRAMS = ROOT / ".cache/ansible/bin"
_OUTCOME = re.compile(r"^(changed|ok|fatal|failed|skipping): ", re.MULTILINE)
_WORST_FIRST = ("fatal", "failed", "changed", "ok", "skipping")


class Ansible:
    def __init__(self, home):
        self.home = home
        self.environment = {
            "PATH": os.environ["PATH"],
            "HOME": str(home),
            "LC_ALL": "C.UTF-8",
            "PYTHONWARNINGS": "ignore",
            "ANSIBLE_COLLECTIONS_PATH": str(home),
            "ANSIBLE_PIPELINING": "true",
            "ANSIBLE_REMOTE_TMP": str(home / "tmp"),
            "ANSIBLE_PYTHON_INTERPRETER": str(PROGRAMS / "python"),
        }
        self.run("ansible-galaxy", "collection", "install", "--offline", ROOT / "integrations/ansible")

    def run(self, program, *arguments, status=0, **variables):
        done = subprocess.run(
            [PROGRAMS / program, *arguments],
            cwd=self.home,
            env=self.environment | variables,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            check=False,
        )
        assert done.returncode == status, done.stdout[-4000:]
        return done.stdout

    def play(self, play, *flags, status=0, **variables):
        """Returns the outcome of each task by its name, and all that was printed."""
        book = self.home / "play.json"
        book.write_text(json.dumps([play | {"hosts": "all", "connection": "local", "gather_facts": False}]))
        printed = self.run("ansible-playbook", "-i", "gpu-1,", book, *flags, status=status, **variables)
        _, *parts = re.split(r"^(?:TASK|RUNNING HANDLER) \[(?:\S+ : )?(.*)\]", printed, flags=re.MULTILINE)
        outcomes = {
            name: min(_OUTCOME.findall(text), key=_WORST_FIRST.index)
            for name, text in zip(parts[::2], parts[1::2], strict=True)
        }
        return outcomes, printed

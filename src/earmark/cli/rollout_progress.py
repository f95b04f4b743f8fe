"""How far each host of a rollout has come: recorded in the ledger first, and then shown."""

import threading
import uuid
from collections.abc import Callable, Iterable

from earmark.client import Client
from earmark.core.model.maintenance import RolloutStep
from earmark.core.wire.rollouts import StepSpec

_LONGEST_FAILURE = 1000


class RolloutProgress:
    """One run's view of it. `show` is given each line, and whether it tells of a failure."""

    def __init__(self, client: Client, rollout: str, reason: str, show: Callable[[str, bool], None]) -> None:
        self.rollout = rollout
        self.steps: dict[str, RolloutStep] = {}
        self.failures: dict[str, str] = {}
        self._client = client
        self._reason = reason
        self._show = show
        self._runner = str(uuid.uuid4())
        self._lock = threading.Lock()

    def take_over(self, hosts: Iterable[str]) -> None:
        """Those enrolled before stay in, though their labels may have changed. An earlier run is shut out."""
        known = self._client.hosts(rollout=self.rollout)
        self.steps = {host.name: host.rollouts[self.rollout].step for host in known}
        for host in dict.fromkeys([*self.steps, *hosts]):
            if self.steps.get(host) != "done":
                enrolled = self._client.enrol(host, self.rollout, runner=self._runner)
                self.steps[host] = enrolled.rollouts[self.rollout].step

    def at(self, *steps: RolloutStep) -> list[str]:
        """The hosts at these steps, but for those that have failed."""
        return [host for host, step in self.steps.items() if step in steps and host not in self.failures]

    def step(self, host: str, step: RolloutStep, *, force: bool = False, remark: str = "") -> None:
        spec = StepSpec(runner=self._runner, step=step, reason=self._reason, force=force)
        with self._lock:
            view = self._client.take_step(host, self.rollout, spec)
            self.steps[host] = step
            if step == "done" and view.state != "up":
                remark = f"{remark} It stays {view.state}, as the rollout did not make it so.".lstrip()
            self.say(f"{host}: {step}. {remark}" if remark else f"{host}: {step}")

    def fail(self, host: str, failure: str) -> None:
        text = "".join(each if each.isprintable() else " " for each in failure[:_LONGEST_FAILURE])
        with self._lock:
            spec = StepSpec(runner=self._runner, step=self.steps[host], failure=text)
            self._client.take_step(host, self.rollout, spec)
            self.failures[host] = text
            self.say(f"{host}: failed while {spec.step}. {text}", is_failure=True)

    def say(self, line: str, *, is_failure: bool = False) -> None:
        total = str(len(self.steps))
        self._show(f"[{len(self.at('done')):>{len(total)}}/{total}] {line}", is_failure)

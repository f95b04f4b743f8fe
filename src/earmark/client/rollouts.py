"""Client methods for rollouts. `earmark rollout run` is made of these."""

from earmark.client.calling import Calls, Data
from earmark.core.wire.hosts import HostView
from earmark.core.wire.rollouts import ENROL, FORGET, TAKE_STEP, WAVES, StepSpec, Waves, WavesSpec


class RolloutCalls(Calls):
    def waves(self, spec: WavesSpec | Data) -> Waves:
        """Which hosts can be emptied together while the rules and N+1 are kept. It changes nothing."""
        return self._call(WAVES, spec)

    def enrol(self, host: str, rollout: str, *, runner: str) -> HostView:
        """Add a host to a rollout. If it is there already, `runner` takes it over at its step."""
        return self._call(ENROL, {"runner": runner}, name=host, rollout=rollout)

    def take_step(self, host: str, rollout: str, spec: StepSpec | Data) -> HostView:
        return self._call(TAKE_STEP, spec, name=host, rollout=rollout)

    def forget_rollout(self, host: str, rollout: str) -> HostView:
        return self._call(FORGET, name=host, rollout=rollout)

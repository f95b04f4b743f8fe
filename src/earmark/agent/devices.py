"""Making and removing a claim's devices, with the checks of ownership that a driver need not make."""

import re
from collections.abc import Container
from contextlib import suppress

from earmark.agent.drivers import DeviceError
from earmark.agent.environment import Environment
from earmark.agent.hardware import Survey
from earmark.agent.state import AgentState, MadeDevice
from earmark.core.model import Device
from earmark.core.wire.fields import UUID_PATTERN


def label(device: Device) -> str:
    return f"{device.profile} {device.address or device.uuid} on card {device.card}"


def named_in(sources: Container[str | None], device: Device) -> bool:
    """Whether a domain with these host devices has this one."""
    return device.uuid in sources or device.address in sources


class LockedHost:
    """The cards, for as long as the state is locked."""

    def __init__(self, environment: Environment, state: AgentState) -> None:
        self._environment = environment
        self.state = state
        self.survey: Survey = environment.hardware.survey(state.types)

    def look_again(self) -> None:
        self.survey = self._environment.hardware.survey(self.state.types)

    def unready(self, device: Device) -> str | None:
        """Why the device's card cannot be used yet, as is usual just after a boot."""
        if absence := self.survey.absence(device):
            return absence
        ordered = next((card.mode for card in self.state.orders.cards if card.address == device.card), None)
        mode = self.survey.cards[device.card].mode
        if ordered in (None, mode) or self.survey.has(device):
            return None
        wrong = f"card {device.card} is in the mode {mode}, and the claim was made in the mode {ordered}"
        if (ordered, mode) != ("mixed", "equal") or self.survey.present[device.card]:
            return wrong
        # A reboot loses mixed-size mode, and only an empty card can be put back in it.
        try:
            self._environment.hardware.context.gpus.set_mode(device.card, "mixed")
        except DeviceError as error:
            return f"{wrong}: {error}"
        self.look_again()
        restored = not self.survey.absence(device) and self.survey.cards[device.card].mode == ordered
        return None if restored else wrong

    def make(self, claim: str, device: Device, *, inherit: bool = False) -> None:
        """See that exactly this device exists. With `inherit`, one that is there already is the claim's."""
        if problem := self.unready(device) or self._not_ours(device, inherit):
            raise DeviceError(problem)
        made = self.state.made[device.uuid] = MadeDevice(device, claim)
        if self.survey.has(device):
            return
        was_there = bool(self.survey.at(device))
        self._environment.state_store.save(self.state)
        try:
            self.survey.make(device)
        except DeviceError as error:
            made.fault = str(error)
            if not was_there:
                with suppress(DeviceError):
                    self.survey.remove(device)
            raise

    def owns(self, device: Device) -> bool:
        made = self.state.made.get(device.uuid)
        if made is not None:
            return made.device == device
        return any(thing.uuid == device.uuid for thing in self.survey.at(device))

    def remove(self, device: Device) -> None:
        """Whatever else has come to stand in the device's place is left alone."""
        if self.owns(device) and not self.survey.absence(device):
            self.survey.remove(device)

    def _not_ours(self, device: Device, inherit: bool) -> str | None:
        if not re.match(UUID_PATTERN, device.uuid):
            return f"{device.uuid!r} is not a UUID"
        for other in self.state.made.values():
            if other.device.uuid != device.uuid and device.address and other.device.address == device.address:
                return f"its function still belongs to the claim {other.claim}"
        there = self.survey.at(device)
        if there != self.survey.traces(device) or (there and not inherit and not self.owns(device)):
            return "a device that someone else made is in its place"
        return None

"""An NVSwitch partition is active for as long as the VM on its cards runs.

Fabric Manager's calls cannot be repeated, so each starts from its listing. A partition is noted in the state
before it is activated, and so whatever a crash leaves behind is found again.
"""

from collections.abc import Iterable

from earmark.agent.devices import LockedHost
from earmark.agent.environment import Environment
from earmark.agent.fabric import Board, read_board
from earmark.agent.fabric_manager import NOT_CONFIGURED, FabricError, FabricManager
from earmark.agent.hypervisor import Guest
from earmark.agent.state import AgentState
from earmark.agent.users import open_in_processes
from earmark.client.domain_xml import Domain
from earmark.core.model import Device
from earmark.errors import Conflict, listed

# libvirt may start domains at boot before Fabric Manager is up.
_BOOT_SECONDS = 60.0


def activate(environment: Environment, domain: Domain, devices: Iterable[Device]) -> None:
    """Bring up the links of a domain's whole cards, or raise Conflict."""
    context = environment.hardware.context
    cards = frozenset(device.card for device in devices if device.address == device.card)
    if context.fabric_manager is None or not cards:
        return
    clock = environment.clock
    deadline = clock.uptime() + min(_BOOT_SECONDS, environment.settings.restore_seconds)
    while True:
        with environment.locked_state() as state:
            board = read_board(context, state.links)
            obstacles = {card: why for card in sorted(cards) if (why := board.obstacle(card))}
            if not obstacles:
                _activate(environment, state, board, domain, cards)
                return
        if board.fault is None or clock.uptime() >= deadline:
            card, why = next(iter(obstacles.items()))
            raise Conflict(f"Card {card} would have no NVLink: {why}.")
        clock.sleep(1)


def deactivate(environment: Environment, state: AgentState, domain: Domain) -> None:
    """Take down what was activated for this domain. What will not go now, the agent tries again."""
    manager = environment.hardware.context.fabric_manager
    for number in [number for number, owner in state.activated.items() if owner == domain.uuid]:
        try:
            if manager is not None and any(p.id == number and p.is_active for p in manager.partitions()):
                manager.set_active(number, False)
            del state.activated[number]
        except FabricError as error:
            environment.warn(f"Partition {number} stays active for now. {error}.")


def tidy(
    environment: Environment, host: LockedHost, guests: list[Guest] | None
) -> tuple[Board, dict[str, str]]:
    """Deactivate what a crash left active. Returns the board, and why any whole card cannot be offered."""
    context = environment.hardware.context
    manager = context.fabric_manager
    board = read_board(context, host.state.links)
    stuck: dict[str, str] = {}
    if manager is not None and guests is not None:
        if board.fault is not None and board.fault.status == NOT_CONFIGURED:
            _after_a_restart(environment, manager, host, guests, board)
            board = read_board(context, host.state.links)
        if board.fault is None:
            stuck = _sweep(environment, manager, host, guests, board)
    whole = (address for address, card in host.survey.cards.items() if card.mode == "passthrough")
    return board, stuck | {card: why for card in whole if (why := board.obstacle(card))}


def _activate(
    environment: Environment, state: AgentState, board: Board, domain: Domain, cards: frozenset[str]
) -> None:
    manager = environment.hardware.context.fabric_manager
    assert manager is not None
    cards &= frozenset().union(*board.cards.values())
    if not cards:
        return
    number = next((number for number, some in board.cards.items() if some == cards), None)
    if number is None:
        raise Conflict(
            f"The cards {listed(sorted(cards), 'and')} are not a partition of the NVSwitch board, so they "
            "would have no NVLink. Move the claim, or make it anew."
        )
    host = LockedHost(environment, state)
    try:
        # One that is active already lost its links when its last VM ended, so it too is taken down first.
        for other in (p.id for p in board.partitions if p.is_active and board.cards.get(p.id, set()) & cards):
            if user := _user(environment, host, [], board.cards[other], but=domain.uuid):
                raise Conflict(f"Partition {number} cannot be activated, as {other} is active and {user}.")
            manager.set_active(other, False)
            state.activated.pop(other, None)
        state.activated[number] = domain.uuid
        environment.state_store.save(state)
        manager.set_active(number, True)
    except FabricError as error:
        raise Conflict(f"Partition {number} cannot be activated. {error}.") from None


def _sweep(
    environment: Environment, manager: FabricManager, host: LockedHost, guests: list[Guest], board: Board
) -> dict[str, str]:
    state = host.state
    active = {partition.id for partition in board.partitions if partition.is_active}
    stuck: dict[str, str] = {}
    for number, owner in list(state.activated.items()):
        cards = board.cards.get(number, frozenset())
        if owner in state.holders and state.holders[owner].phase == "running" and number not in active:
            environment.warn(
                f"Partition {number} is no longer active, so {state.holders[owner].name} has no NVLink. "
                "Stop it and start it again."
            )
        if owner in state.holders or _user(environment, host, guests, cards):
            continue
        try:
            if number in active:
                manager.set_active(number, False)
            del state.activated[number]
        except FabricError as error:
            stuck |= dict.fromkeys(cards, f"its partition {number} is still active. {error}")
    return stuck


def _after_a_restart(
    environment: Environment, manager: FabricManager, host: LockedHost, guests: list[Guest], board: Board
) -> None:
    """In its resiliency mode, Fabric Manager waits to be told which partitions are active.

    A wrong list takes the links from running VMs, so only an empty one is given without an operator.
    """
    cards = board.unplaced.union(*board.cards.values())
    if _user(environment, host, guests, cards):
        ours = ",".join(map(str, sorted(host.state.activated)))
        environment.warn(
            "If Fabric Manager has restarted, tell it which partitions are active, with "
            f"`fmpm --set-activated-list`. Those that Earmark activated are: {ours or 'none'}."
        )
        return
    try:
        manager.declare_active(())
    except FabricError as error:
        environment.warn(f"{error}.")


def _user(
    environment: Environment, host: LockedHost, guests: list[Guest], cards: frozenset[str], but: str = ""
) -> str | None:
    """Words for who uses any of these cards, leaving out the domain `but`."""
    domains = [(holder.name, holder.sources) for uuid, holder in host.state.holders.items() if uuid != but]
    domains += [(guest.domain.name, guest.domain.sources) for guest in guests if guest.running]
    for name, sources in domains:
        if not cards.isdisjoint(sources):
            return f"the domain {name} uses it"
    opened = open_in_processes(environment.hardware.context.sysfs, host.survey, sorted(cards))
    return next(iter(opened.values()), None)

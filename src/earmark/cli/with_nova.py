"""The flags with which plans and capacity ask Nova too, and the drain that Nova carries out."""

from functools import partial
from typing import TYPE_CHECKING, Annotated, Any

from earmark.cli.common import catching_signals, err
from earmark.cli.flags import is_known, option, switch
from earmark.cli.printing import say
from earmark.client import Client
from earmark.core.wire.nova_plans import NovaCloud
from earmark.core.wire.plans import Plan

if TYPE_CHECKING:
    from earmark.openstack.compute.draining import NovaMigration
    from earmark.openstack.compute.survey import Survey

PANEL = "OpenStack"

AskNova = Annotated[bool, switch("--nova", "Ask Nova for names, zones, flavors and groups.", PANEL)]
OsCloud = Annotated[
    str | None, option("--os-cloud", "NAME", "As --nova, with this entry of clouds.yaml and not OS_*.", PANEL)
]


def survey_of(os_cloud: str | None) -> "Survey":
    from earmark.openstack.compute.calls import Compute

    nova = Compute.connect(os_cloud)  # It says so if the `openstack` extra is missing.
    from earmark.openstack.compute.survey import Survey

    return Survey(nova)


def plan_with_nova(client: Client, spec: dict[str, Any], os_cloud: str | None) -> Plan:
    """A drain reads, and so moves, only the servers of its hosts."""
    survey = survey_of(os_cloud)
    nodes = survey.nodes_named(spec["hosts"])
    cloud = survey.cloud(survey.servers_on(nodes if spec["goal"] == "drain" else None))
    plan = _plan(client, spec | {"hosts": [node.name for node in nodes]}, cloud)
    plan.notes += survey.notes()
    return plan


def drain_with_nova(
    client: Client, hosts: list[str], keep: list[str], os_cloud: str | None, *, cold: bool, timeout: float
) -> tuple[list["NovaMigration"], Plan, int | None]:
    """The migrations, a plan for what is left, and the signal that ended it, if one did."""
    from earmark.openstack.compute.calls import Compute

    nova = Compute.connect(os_cloud)
    from earmark.openstack.compute.draining import NovaDrain

    def plan(names: list[str], cloud: NovaCloud) -> Plan:
        # One that --keep names may have been deleted since the first plan.
        keep[:] = _uuids(keep, cloud)
        return _plan(client, {"goal": "drain", "hosts": names, "keep": keep}, cloud)

    signals: list[int] = []

    def note(number: int, _: object) -> None:
        """The first SIGINT or SIGTERM lets the migration under way end. A second ends the command at once."""
        if signals:
            raise KeyboardInterrupt
        signals.append(number)
        _progress("Stopping after this migration.")

    holds = partial(is_known, client.get_claim)
    with catching_signals(note):
        drain = NovaDrain(nova, plan, holds, _progress, cold, timeout, lambda: bool(signals))
        left = drain.run(hosts)
    return drain.migrations, left, next(iter(signals), None)


def _plan(client: Client, spec: dict[str, Any], cloud: NovaCloud) -> Plan:
    return client.nova_plan(spec | {"keep": _uuids(spec["keep"], cloud)}, cloud)


def _uuids(names: list[str], cloud: NovaCloud) -> list[str]:
    """A server's name stands for every server that has it."""
    found = []
    for name in names:
        found += [server.uuid for server in cloud.servers if server.name == name] or [name]
    return found


def _progress(line: str) -> None:
    say(line, console=err)
    err.file.flush()

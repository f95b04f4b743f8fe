"""The rules that stand broken: hardware shrank, a rule was overridden, or the fleet arrived so."""

from collections.abc import Iterator

from earmark.core.model import Fleet, Group, Host
from earmark.core.rules.contract import RULES, Violation


def violations(fleet: Fleet) -> Iterator[Violation]:
    for host in fleet.hosts():
        yield from host_violations(fleet, host)
    for group in fleet.groups.values():
        yield from group_violations(fleet, group)
    yield from fleet_violations(fleet)


def fleet_violations(fleet: Fleet) -> list[Violation]:
    return [violation for rule in RULES for violation in rule.fleet_violations(fleet)]


def host_violations(fleet: Fleet, host: Host) -> list[Violation]:
    return [violation for rule in RULES for violation in rule.host_violations(fleet, host)]


def group_violations(fleet: Fleet, group: Group) -> list[Violation]:
    return [violation for rule in RULES for violation in rule.group_violations(fleet, group)]

"""The scheduler filter. Earmark learns each instance's group here, and enforces it at the claim."""

from __future__ import annotations

import collections
import functools
import os
import time
from collections.abc import Iterable
from typing import Any

import nova.conf
from keystoneauth1 import exceptions as keystone_errors
from nova import utils
from nova.scheduler import filters
from nova.scheduler import utils as scheduler_utils
from nova.scheduler.client import report
from oslo_log import log

from earmark_nova import options

CONF = nova.conf.CONF
CONF.register_opts(options.OPTIONS, group=options.GROUP)
LOG = log.getLogger(__name__)

HARD_POLICIES = ("affinity", "anti-affinity")
# In a large cloud nearly every list is cut, and only a hard group is likely to suffer from it.
SECONDS_BETWEEN_WARNINGS = 600
_WRONG_ADDRESS = ": is [earmark] url, or else [placement], pointed at Earmark's native API?"


def _forget_inherited_client() -> None:
    """nova-scheduler calls Placement and then forks. Workers on that one connection would mix up replies.

    Earmark closes it, but a proxy in front may keep it open. Nova makes a new client at its next call.
    """
    report.PLACEMENTCLIENT = None


os.register_at_fork(after_in_child=_forget_inherited_client)


class NoAnswer(Exception):
    pass


class EarmarkFilter(filters.BaseHostFilter):
    """Runs once for each instance of a request, and once more to rank a multi-create's alternates."""

    _quiet_until = 0.0

    def filter_all(self, filter_obj_list: Iterable[Any], spec_obj: Any) -> list[Any]:
        hosts = list(filter_obj_list)
        if scheduler_utils.request_is_rebuild(spec_obj):  # It stays where it is, and claims nothing.
            return hosts
        group = spec_obj.instance_group
        if group is not None and "uuid" not in group:  # A request in Nova's legacy form may not name it.
            return hosts
        hard = group is not None and group.policy in HARD_POLICIES
        self._warn_if_cut(hosts, spec_obj, hard)
        question = _question(spec_obj, hosts, hard)
        try:
            answer = self._ask(spec_obj.instance_uuid, question)
        except NoAnswer as error:
            refuse = hard and CONF.earmark.on_error == "refuse"
            outcome = (
                "Refusing every host, as [earmark] on_error = refuse" if refuse else "Going on without it"
            )
            LOG.error("Earmark %s. %s.", error, outcome, instance_uuid=spec_obj.instance_uuid)
            return [] if refuse else hosts
        if not question["hosts"]:
            return hosts
        for reason in answer["reasons"]:
            level = LOG.debug if answer["hosts"] else LOG.info
            level(
                "Earmark ruled out %(count)d host(s): %(detail)s",
                reason,
                instance_uuid=spec_obj.instance_uuid,
            )
        return _kept(hosts, answer["hosts"])

    @functools.cached_property
    def _earmark(self) -> Any:
        # Made at first use, so that workers forked from one scheduler share no connection.
        return utils.get_ksa_adapter("placement")

    def _ask(self, instance: str, question: dict[str, Any]) -> Any:
        url = f"{(CONF.earmark.url or '').rstrip('/')}/v1/nova/instances/{instance}"
        try:
            response = self._earmark.put(url, json=question, timeout=CONF.earmark.timeout)
        except keystone_errors.ClientException as error:
            raise NoAnswer(f"could not be reached ({error})") from error
        if response.status_code != 200:
            doubt = _WRONG_ADDRESS if response.status_code == 404 else ""
            raise NoAnswer(f"answered {response.status_code} ({response.text[:500]!r}){doubt}")
        try:
            answer = response.json()
            return {"hosts": dict(answer["hosts"]), "reasons": list(answer["reasons"])}
        except (ValueError, KeyError, TypeError) as error:
            raise NoAnswer(f"gave an answer that cannot be read ({response.text[:500]!r})") from error

    def _warn_if_cut(self, hosts: list[Any], spec: Any, hard: bool) -> None:
        if _destination_has(spec, "host") or not (hard or time.monotonic() >= self._quiet_until):
            return
        counts = [len(host.allocation_candidates) for host in hosts]
        # Nova has already dropped the hosts that it must ignore, such as a migration's source.
        unseen = len(spec.ignore_hosts or ()) * max(counts, default=0)
        if sum(counts) + unseen >= CONF.scheduler.max_placement_results:
            self._quiet_until = time.monotonic() + SECONDS_BETWEEN_WARNINGS
            LOG.warning(
                "The list of allocation candidates was cut at [scheduler] max_placement_results = %d, so "
                "a host that a server group needs may be missing from it. Raise that option.",
                CONF.scheduler.max_placement_results,
                instance_uuid=spec.instance_uuid,
            )


def _question(spec: Any, hosts: list[Any], hard: bool) -> dict[str, Any]:
    """Candidates are sent only where there is a choice or a sibling, and hosts only for those or a rule."""
    # On a move or an unshelve, `num_instances` still has its value from the boot.
    siblings = 1 if _destination_has(spec, "cell") else spec.num_instances
    choosing = siblings > 1 or any(len(host.allocation_candidates) > 1 for host in hosts)
    return {
        "group": _group(spec.instance_group),
        "siblings": siblings,
        "hosts": {host.uuid: _candidates(host) if choosing else [] for host in hosts if choosing or hard},
        "services": _services(hosts) if hard else {},
    }


def _group(group: Any) -> dict[str, Any] | None:
    if group is None:
        return None
    return {
        "uuid": group.uuid,
        "policy": group.policy,
        "max_server_per_host": int((group.rules or {}).get("max_server_per_host", 1)),
        "members": list(group.members or ()),
    }


def _candidates(host: Any) -> list[dict[str, dict[str, int]]]:
    return [
        {provider: share["resources"] for provider, share in candidate["allocations"].items()}
        for candidate in host.allocation_candidates
    ]


def _services(hosts: list[Any]) -> dict[str, str]:
    """Nova's groups count compute services. Name them where one may have several nodes, as Ironic's do."""
    nodes = collections.Counter(host.host for host in hosts)
    if any(nodes[host.host] > 1 or host.hypervisor_type == "ironic" for host in hosts):
        return {host.uuid: host.host for host in hosts}
    return {}


def _kept(hosts: list[Any], advice: dict[str, list[int]]) -> list[Any]:
    """Nova tries only a host's first candidate, so that one must be the best."""
    kept = [host for host in hosts if host.uuid in advice]
    for host in kept:
        if advice[host.uuid]:
            host.allocation_candidates = [host.allocation_candidates[index] for index in advice[host.uuid]]
    return kept


def _destination_has(spec: Any, field: str) -> bool:
    destination = spec.requested_destination if "requested_destination" in spec else None
    return destination is not None and field in destination and bool(getattr(destination, field))

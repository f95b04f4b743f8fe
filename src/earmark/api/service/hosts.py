"""Handlers for hosts and card models."""

from earmark.api.service.access import confine_to_host
from earmark.api.service.dispatch import Call, Reply, handles
from earmark.api.service.paging import page_of
from earmark.api.service.views import host_view, model_view
from earmark.core.actions import Turn, catalogue, hosts
from earmark.core.model import Host
from earmark.core.model.selectors import selector_from
from earmark.core.wire import catalogue as models
from earmark.core.wire import hosts as wire
from earmark.core.wire.catalogue import ModelList, ModelSpec, ModelView
from earmark.core.wire.hosts import HostPage, HostPatch, HostQuery, HostSpec, HostView


@handles(wire.PUT_HOST)
def put_host(turn: Turn, call: Call[HostSpec]) -> Reply[HostView]:
    confine_to_host(turn, call.name)
    status = 200 if turn.fleet.host_named(call.name) else 201
    return Reply(status, host_view(turn.fleet, hosts.put_host(turn, call.name, call.body)))


@handles(wire.GET_HOST)
def get_host(turn: Turn, call: Call) -> HostView:
    confine_to_host(turn, call.name)
    return host_view(turn.fleet, turn.host(call.name))


@handles(wire.LIST_HOSTS)
def list_hosts(turn: Turn, call: Call[None, HostQuery]) -> HostPage:
    fleet = turn.fleet
    query = call.query
    if query.selector is not None:
        selector_from(query.selector)  # So that a bad one is refused in an empty fleet too.
    hosts = (fleet.host(uuid) for uuid in fleet.provider_names.after(query.after) if uuid in fleet.trees)
    page, following = page_of(
        wire.LIST_HOSTS, call, hosts, lambda host: host.name, lambda host: _matches(host, query), _size
    )
    return HostPage(hosts=[host_view(fleet, host) for host in page], next=following)


def _size(host: Host) -> int:
    """Its view takes about as long for sixteen traits, classes or VFs as for one provider or card."""
    names = sum(len(p.traits) + len(p.aggregates) + len(p.inventories) for p in host.providers)
    names += sum(len(card.vfs or ()) for card in host.cards)
    return len(host.providers) + len(host.cards) + names // 16


def _matches(host: Host, query: HostQuery) -> bool:
    if query.state not in (None, host.record.state):
        return False
    if query.rollout is not None and query.rollout not in host.record.rollouts:
        return False
    if query.selector is not None and not selector_from(query.selector).accepts(host.labels):
        return False
    key, equals, value = (query.label or "").partition("=")
    return not query.label or (key in host.labels and (not equals or host.labels[key] == value))


@handles(wire.PATCH_HOST)
def patch_host(turn: Turn, call: Call[HostPatch]) -> HostView:
    return host_view(turn.fleet, hosts.patch_host(turn, turn.host(call.name), call.body))


@handles(wire.DELETE_HOST)
def delete_host(turn: Turn, call: Call) -> None:
    hosts.delete_host(turn, turn.host(call.name))


@handles(models.LIST_MODELS)
def list_models(turn: Turn, call: Call) -> ModelList:
    return ModelList(
        models=[model_view(model) for _, model in sorted(catalogue.all_models(turn.fleet).items())]
    )


@handles(models.GET_MODEL)
def get_model(turn: Turn, call: Call) -> ModelView:
    return model_view(catalogue.model_named(turn.fleet, call.name))


@handles(models.PUT_MODEL)
def put_model(turn: Turn, call: Call[ModelSpec]) -> Reply[ModelView]:
    status = 200 if call.name in catalogue.all_models(turn.fleet) else 201
    return Reply(status, model_view(catalogue.put_model(turn, call.name, call.body)))


@handles(models.DELETE_MODEL)
def delete_model(turn: Turn, call: Call) -> None:
    catalogue.delete_model(turn, catalogue.model_named(turn.fleet, call.name))

"""Client methods for hosts and their cards, card models, groups and tokens."""

from collections.abc import Iterator, Mapping, Sequence

from earmark.client.calling import Calls, Data
from earmark.core.model import HostState, Role
from earmark.core.model.cards import ServiceState
from earmark.core.wire.apply import APPLY, Applied, ApplySpec
from earmark.core.wire.cards import GET_CARD, LIST_CARDS, PATCH_CARD, CardStatusView, OperatorState
from earmark.core.wire.catalogue import (
    DELETE_MODEL,
    GET_MODEL,
    LIST_MODELS,
    PUT_MODEL,
    CatalogueMode,
    ModelSpec,
    ModelView,
)
from earmark.core.wire.groups import (
    DELETE_GROUP,
    GET_GROUP,
    LIST_GROUPS,
    LIST_VIOLATIONS,
    PUT_GROUP,
    GroupSpec,
    GroupView,
    ViolationView,
)
from earmark.core.wire.hosts import (
    DELETE_HOST,
    GET_HOST,
    LIST_HOSTS,
    PATCH_HOST,
    PUT_HOST,
    HostSpec,
    HostView,
)
from earmark.core.wire.tokens import CREATE_TOKEN, LIST_TOKENS, REVOKE_TOKEN, NewToken, TokenSpec, TokenView


class FleetCalls(Calls):
    def put_host(self, name: str, spec: HostSpec | Data, *, dry_run: bool = False) -> HostView:
        """Add a host, or replace its hardware. Claims on hardware that has gone stay, as violations."""
        return self._call(PUT_HOST, spec, name=name, dry_run=dry_run)

    def get_host(self, name: str) -> HostView:
        return self._call(GET_HOST, name=name)

    def hosts(
        self,
        *,
        state: HostState | None = None,
        label: str | None = None,
        selector: str | None = None,
        rollout: str | None = None,
    ) -> Iterator[HostView]:
        """Every host, by name. `label` is KEY or KEY=VALUE, and `selector` such as `rack=r1,!retired`."""
        query = {"state": state, "label": label, "selector": selector, "rollout": rollout}
        for page in self._pages(LIST_HOSTS, query):
            yield from page.hosts

    def update_host(
        self,
        name: str,
        *,
        state: HostState | None = None,
        reason: str | None = None,
        labels: Mapping[str, str | None] | None = None,
        projects: Sequence[str] | None = None,
        dry_run: bool = False,
    ) -> HostView:
        """Set a state with its reason, labels, or the projects that it is kept for. None removes a label."""
        patch: dict[str, object] = {"state": state, "labels": dict(labels or {})}
        if reason is not None:
            patch["reason"] = reason
        if projects is not None:
            patch["projects"] = list(projects)
        return self._call(PATCH_HOST, patch, name=name, dry_run=dry_run)

    def delete_host(self, name: str) -> None:
        self._call(DELETE_HOST, name=name)

    def put_model(self, name: str, spec: ModelSpec | Data, *, dry_run: bool = False) -> ModelView:
        return self._call(PUT_MODEL, spec, name=name, dry_run=dry_run)

    def get_model(self, name: str) -> ModelView:
        return self._call(GET_MODEL, name=name)

    def models(self) -> list[ModelView]:
        return self._call(LIST_MODELS).models

    def delete_model(self, name: str) -> None:
        self._call(DELETE_MODEL, name=name)

    def put_group(self, name: str, spec: GroupSpec | Data, *, dry_run: bool = False) -> GroupView:
        return self._call(PUT_GROUP, spec, name=name, dry_run=dry_run)

    def get_group(self, name: str) -> GroupView:
        return self._call(GET_GROUP, name=name)

    def groups(self) -> Iterator[GroupView]:
        for page in self._pages(LIST_GROUPS, {}):
            yield from page.groups

    def delete_group(self, name: str) -> None:
        self._call(DELETE_GROUP, name=name)

    def violations(self) -> list[ViolationView]:
        return self._call(LIST_VIOLATIONS).violations

    def apply(self, spec: ApplySpec | Data, *, dry_run: bool = False) -> Applied:
        """Write models, hosts and groups, then place claims in order, all in one commit."""
        return self._call(APPLY, spec, dry_run=dry_run)

    def create_token(
        self,
        name: str,
        role: Role,
        *,
        host: str | None = None,
        project: str | None = None,
        ttl: float | None = None,
    ) -> NewToken:
        """A member's token needs a `project`, and lasts 90 days unless `ttl` gives other seconds."""
        return self._call(CREATE_TOKEN, TokenSpec(name=name, role=role, host=host, project=project, ttl=ttl))

    def tokens(self) -> list[TokenView]:
        listed = self._call(LIST_TOKENS)
        return sorted([*listed.tokens, *listed.members], key=lambda token: token.name)

    def revoke_token(self, name: str) -> None:
        self._call(REVOKE_TOKEN, name=name)

    def cards(
        self, *, host: str | None = None, state: ServiceState | None = None
    ) -> Iterator[CardStatusView]:
        """Every card, by host."""
        for page in self._pages(LIST_CARDS, {"host": host, "state": state}):
            yield from page.cards

    def get_card(self, host: str, address: str) -> CardStatusView:
        return self._call(GET_CARD, name=host, address=address)

    def update_card(
        self,
        host: str,
        address: str,
        *,
        state: OperatorState | None = None,
        reason: str | None = None,
        mode: CatalogueMode | None = None,
        dry_run: bool = False,
    ) -> CardStatusView:
        """Cordon a card, bring it back with `up`, or order a mode for one that is empty."""
        patch = {"state": state, "reason": reason, "mode": mode}
        return self._call(PATCH_CARD, patch, name=host, address=address, dry_run=dry_run)

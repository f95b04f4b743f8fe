"""What one member may see, and what it calls things. Every name passes through here, in and out."""

import ast
import re
from collections.abc import Callable, Collection
from itertools import islice
from typing import Protocol, TypeVar
from urllib.parse import quote

from earmark import limits
from earmark.core.model import Claim, Fleet, Group, Principal
from earmark.core.model.full_names import prefix_of, project_in
from earmark.core.model.projects import is_within, lineage, subtree
from earmark.core.wire.decoding import is_name
from earmark.errors import Conflict, Forbidden, NotFound, invalid_field

HIDDEN = "(not yours)"
_PROJECTS_TRIED = 200
# What `!r` makes of a name. An apostrophe within a word opens nothing.
_QUOTED = re.compile(r"""(?<!\w)(?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")(?!\w)""")


class Owned(Protocol):
    @property
    def project(self) -> str | None: ...


T = TypeVar("T", bound=Owned)
# From a full name to the claim, group or request that has it.
Find = Callable[[str], T | None]


class Member:
    """A member, as the fleet stands. It owns what belongs to its project, or to one below that."""

    def __init__(self, fleet: Fleet, actor: Principal) -> None:
        assert actor.project is not None
        self.fleet = fleet
        # Keystone allows names that Earmark does not.
        self.user = (
            actor.name
            if is_name(actor.name)
            else quote(actor.name, "@", errors="replace")[: limits.NAME_LENGTH]
        )
        self.project = actor.project
        self.lineage = list(lineage(fleet.projects, actor.project))
        self.prefix = prefix_of(actor.project)
        # A name is its project's own, or one that was given from above: by a parent's member or an operator.
        self._prefixes = [*map(prefix_of, self.lineage), ""]
        self._finders: list[Find[Owned]] = [fleet.claim_named, fleet.groups.get, fleet.requests.get]

    def owns(self, project: str | None) -> bool:
        return is_within(self.fleet.projects, project, self.project)

    def projects(self) -> list[str]:
        """Its project, and all below it."""
        return list(subtree(self.fleet.subprojects, self.project))

    # On the way in.

    def project_for(self, project: str | None, field: str = "project") -> str:
        """The project that it names, or else its own. The refusal is the same whether or not that exists."""
        if project is not None and not self.owns(project):
            raise Forbidden(
                f"This token acts only for project {self.project!r} and those below it.", field=field
            )
        return project or self.project

    def full_names(self, name: str) -> list[str]:
        """What it may mean by a name, the likeliest first."""
        return [prefix + name for prefix in self._prefixes]

    def find(self, find: Find[T], name: str) -> tuple[str, T] | None:
        """The thing of its own that it means by a name, with the full name."""
        for full_name in self.full_names(name):
            found = find(full_name)
            if found is not None and self.owns(found.project):
                return full_name, found
        return None

    def name_to_write(self, find: Find[T], name: str, kind: str) -> str:
        """The full name of what it means by `name`, or else the one that a new thing gets."""
        if found := self.find(find, name):
            return found[0]
        if len(self.prefix + name) > limits.NAME_LENGTH:
            room = limits.NAME_LENGTH - len(self.prefix)
            raise invalid_field("name", f"In this project a name has at most {room} characters.")
        if find(self.prefix + name) is not None:
            raise Conflict(f"The name {name!r} is taken. Choose another.", code=f"{kind}_exists")
        return self.prefix + name

    def claim_if_any(self, name: str) -> Claim | None:
        claim = self.fleet.claims.get(name)
        if claim is not None and self.owns(claim.project):
            return claim
        found = self.find(self.fleet.claim_named, name)
        return found[1] if found else None

    def claim_name_to_write(self, name: str) -> str:
        existing = self.claim_if_any(name)
        return existing.label if existing else self.name_to_write(self.fleet.claim_named, name, "claim")

    def claim(self, name: str) -> Claim:
        claim = self.claim_if_any(name)
        if claim is None:
            raise NotFound(f"There is no claim {name!r}. {self._advice_on(name)}")
        return claim

    def _advice_on(self, name: str) -> str:
        """A short name never reaches a claim that was named from below, or a repeated release could."""
        for project in islice(subtree(self.fleet.subprojects, self.project), _PROJECTS_TRIED):
            if claim := self.claim_if_any(prefix_of(project) + name):
                return f"Did you mean {self.claim_name(claim)!r}?"
        return "It may have been released, or have expired."

    def group(self, name: str, field: str | None = None) -> Group:
        found = self.find(self.fleet.groups.get, name)
        if found is None:
            raise NotFound(f"There is no group {name!r}.", field=field)
        return found[1]

    # On the way out.

    def short(self, full_name: str) -> str:
        """The name as it was given, if that was in this project or above it."""
        return next(full_name.removeprefix(p) for p in self._prefixes if full_name.startswith(p))

    def name_of(self, find: Find[T], full_name: str) -> str:
        """The short name, unless the member would mean something else by that."""
        short = self.short(full_name)
        meant = self.find(find, short)
        return short if meant is None or meant[0] == full_name else full_name

    def claim_name(self, claim: Claim) -> str:
        """The uuid, for a claim that an operator named as the member had named another."""
        name = self.name_of(self.fleet.claim_named, claim.label)
        meant = self.claim_if_any(name)
        return name if meant is None or meant.uuid == claim.uuid else claim.uuid

    def mention(self, find: Find[T], full_name: str) -> str | None:
        """What it calls something that may be gone by now, or None if that is not its own."""
        found = find(full_name)
        is_own = self.owns(project_in(full_name) if found is None else found.project)
        return self.name_of(find, full_name) if is_own else None

    def group_name(self, full_name: str) -> str | None:
        return self.mention(self.fleet.groups.get, full_name)

    def request_name(self, full_name: str | None) -> str | None:
        return full_name and self.mention(self.fleet.requests.get, full_name)

    def text(self, text: str, said: Collection[str] = ()) -> str:
        """A sentence with its own names shortened, and those of others hidden.

        What it `said` itself stays, or a guess would tell it which names exist.
        """

        def shown(quoted: re.Match[str]) -> str:
            try:
                word = ast.literal_eval(quoted[0])
            except (SyntaxError, ValueError):
                return HIDDEN
            name = word if word in said else self._word(word)
            return HIDDEN if name is None else repr(name)

        # Even a suggestion with no name in it would say that some name is close.
        return _QUOTED.sub(shown, text).replace(f" Did you mean {HIDDEN}?", "")

    def _word(self, word: str) -> str | None:
        fleet = self.fleet
        things = [(find, found) for find in self._finders if (found := find(word)) is not None]
        for find, found in things:
            if self.owns(found.project):
                return self.name_of(find, word)
        if word in self.lineage or self.owns(word) or word in fleet.provider_names.uuids:
            return word
        if things or self._is_project(word):
            return None
        space = project_in(word)
        if space in self.lineage or self.owns(space):
            return self.short(word)
        return None if space is not None and self._is_project(space) else word

    def _is_project(self, name: str) -> bool:
        return name in self.fleet.projects or name in self.fleet.project_claims

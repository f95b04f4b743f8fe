"""libvirt's domains. Only the agent and its commands ask for them: a hook that did would hang."""

import importlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Literal, NamedTuple, Protocol

from earmark.agent.settings import Settings
from earmark.client import domain_xml
from earmark.client.domain_xml import Domain
from earmark.errors import Unavailable

_XML_INACTIVE = 2  # VIR_DOMAIN_XML_INACTIVE

Stop = Literal["shutdown", "save", "power-off"]


class Guest(NamedTuple):
    """`domain` is as it runs, if it does. `stored` is then its saved definition, which may differ.

    `pools` has the networks of its that hand out VFs, by name, each with its members.
    """

    domain: Domain
    running: bool
    stored: Domain | None = None
    pools: tuple[tuple[str, tuple[str, ...]], ...] = ()

    @property
    def next_start(self) -> Domain:
        return self.stored or self.domain


class Hypervisor(Protocol):
    """Its calls raise Unavailable."""

    def guests(self) -> list[Guest]:
        """Every domain, defined or running."""

    def mark(self, guest: Guest, claim_element: str) -> None:
        """Put a claim into a domain's metadata, running or not."""

    def stop(self, guest: Guest, how: Stop) -> None:
        """`shutdown` only asks the guest. The others return when it has stopped, which can take minutes."""


class Libvirt:
    def __init__(self, library: Any, settings: Settings) -> None:
        self._libvirt = library
        self._uri = settings.libvirt
        # A network pools the VFs of a NIC. A host with no rule that offers those may lack the network daemon.
        self._needs_pools = any(rule.mode == "vf" for rule in settings.cards)
        self._reads_pools = self._needs_pools or (settings.nics and not settings.evidence_only)
        # Left alone, the library also prints each error.
        library.registerErrorHandler(lambda *_: None, None)

    @classmethod
    def installed(cls, settings: Settings) -> "Libvirt | None":
        try:
            return cls(importlib.import_module("libvirt"), settings) if settings.libvirt else None
        except ImportError:
            return None

    def version(self) -> tuple[int, int]:
        with self._connected(self._libvirt.openReadOnly) as connection:
            return divmod(int(connection.getLibVersion()) // 1000, 1000)

    def guests(self) -> list[Guest]:
        guests = []
        with self._connected(self._libvirt.openReadOnly) as connection:
            for domain in connection.listAllDomains():
                try:
                    guests.append(self._guest(connection, domain))
                except self._libvirt.libvirtError as error:
                    if error.get_error_code() != self._libvirt.VIR_ERR_NO_DOMAIN:
                        raise
        return sorted(guests, key=lambda guest: guest.domain)

    def _guest(self, connection: Any, handle: Any) -> Guest:
        domain = domain_xml.read_domain(handle.XMLDesc())
        running = bool(handle.isActive())
        stored = None
        if running and handle.isPersistent():
            stored = domain_xml.read_domain(handle.XMLDesc(_XML_INACTIVE))
        names = {*domain.networks, *(stored.networks if stored else ())}
        networks = self._networks(connection) if names and self._reads_pools else ()
        pools = [
            (each.name(), domain_xml.read_pool(each.XMLDesc())) for each in networks if each.name() in names
        ]
        return Guest(domain, running, stored, tuple(sorted(pools)))

    def _networks(self, connection: Any) -> list[Any]:
        try:
            return list(connection.listAllNetworks())
        except self._libvirt.libvirtError:
            if self._needs_pools:
                raise
            return []

    def mark(self, guest: Guest, claim_element: str) -> None:
        libvirt = self._libvirt
        with self._connected(libvirt.open) as connection:
            domain = connection.lookupByUUIDString(guest.domain.uuid)
            live = libvirt.VIR_DOMAIN_AFFECT_LIVE if domain.isActive() else 0
            stored = libvirt.VIR_DOMAIN_AFFECT_CONFIG if domain.isPersistent() else 0
            kind = libvirt.VIR_DOMAIN_METADATA_ELEMENT
            domain.setMetadata(kind, claim_element, domain_xml.PREFIX, domain_xml.NAMESPACE, live | stored)

    def stop(self, guest: Guest, how: Stop) -> None:
        with self._connected(self._libvirt.open) as connection:
            domain = connection.lookupByUUIDString(guest.domain.uuid)
            {"shutdown": domain.shutdown, "save": domain.managedSave, "power-off": domain.destroy}[how]()

    @contextmanager
    def _connected(self, connect: Any) -> Iterator[Any]:
        try:
            connection = connect(self._uri)
            try:
                yield connection
            finally:
                connection.close()
        except self._libvirt.libvirtError as error:
            raise Unavailable(f"Cannot ask libvirt at {self._uri}: {error}.", code="no_libvirt") from None

"""libvirt's domains. Only the agent and its commands ask for them: a hook that did would hang."""

import importlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple, Protocol

from earmark.client import domain_xml
from earmark.client.domain_xml import Domain
from earmark.errors import Unavailable


class Guest(NamedTuple):
    domain: Domain
    running: bool


class Hypervisor(Protocol):
    """Its calls raise Unavailable."""

    def guests(self) -> list[Guest]:
        """Every domain, defined or running."""

    def mark(self, guest: Guest, claim_element: str) -> None:
        """Put a claim into a domain's metadata, running or not."""


class Libvirt:
    def __init__(self, library: Any, uri: str) -> None:
        self._libvirt = library
        self._uri = uri
        # Left alone, the library also prints each error.
        library.registerErrorHandler(lambda *_: None, None)

    @classmethod
    def installed(cls, uri: str) -> "Libvirt | None":
        try:
            return cls(importlib.import_module("libvirt"), uri) if uri else None
        except ImportError:
            return None

    def guests(self) -> list[Guest]:
        guests = []
        with self._connected(self._libvirt.openReadOnly) as connection:
            for domain in connection.listAllDomains():
                try:
                    guests.append(Guest(domain_xml.read_domain(domain.XMLDesc()), bool(domain.isActive())))
                except self._libvirt.libvirtError as error:
                    if error.get_error_code() != self._libvirt.VIR_ERR_NO_DOMAIN:
                        raise
        return sorted(guests)

    def mark(self, guest: Guest, claim_element: str) -> None:
        libvirt = self._libvirt
        with self._connected(libvirt.open) as connection:
            domain = connection.lookupByUUIDString(guest.domain.uuid)
            live = libvirt.VIR_DOMAIN_AFFECT_LIVE if domain.isActive() else 0
            stored = libvirt.VIR_DOMAIN_AFFECT_CONFIG if domain.isPersistent() else 0
            kind = libvirt.VIR_DOMAIN_METADATA_ELEMENT
            domain.setMetadata(kind, claim_element, domain_xml.PREFIX, domain_xml.NAMESPACE, live | stored)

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

"""Client methods for libvirt hosts: domain XML, the calls that an agent makes, and audits of its reports."""

from collections.abc import Iterable
from contextlib import suppress

from earmark.client import domain_xml
from earmark.client.calling import Calls, Data
from earmark.client.domain_cpus import guest_elements, merge_guest, seen_by_guest
from earmark.client.domain_xml import Hostdev
from earmark.core.model import Evidence
from earmark.core.model.locality import size_of_amounts
from earmark.core.wire.agents import ADOPT, GET_EVIDENCE, GET_ORDERS, REPORT, Adoptee, Orders, Report
from earmark.core.wire.claims import ClaimView, MoveView
from earmark.core.wire.findings import LIST_FINDINGS, FindingList, FindingView
from earmark.core.wire.hosts import GET_HOST
from earmark.core.wire.topology import GuestView
from earmark.errors import Forbidden, InvalidInput, NotFound


class AgentCalls(Calls):
    def domain_xml(self, claim: ClaimView, domain: str | bytes | None = None, *, moved: bool = False) -> str:
        """The claim's `<metadata>` and `<hostdev>` elements, or `domain` with them merged in.

        The merge also sets the claim's vCPUs and memory, and its pins, NUMA cells and huge pages.
        With `moved`, the devices are those at the destination of the claim's move.
        """
        end = claim.move if moved else claim
        if end is None:
            raise InvalidInput(f"The claim {claim.name!r} is not moving, so it has no destination.")
        hostdevs = self._hostdevs(end)
        guest = _guest_of(end)
        if domain is None:
            return domain_xml.elements(claim.uuid, claim.name, hostdevs) + guest_elements(guest)
        # A move that is no resize may be a live migration, which fails if the guest would see any change.
        live = moved and seen_by_guest(guest) == seen_by_guest(_guest_of(claim))
        live = live and domain_xml.read_domain(domain).claim == claim.uuid
        if moved and any(device.address == device.card for device in claim.devices):
            # The definition may not list all that goes with the cards that it leaves. Their host knows.
            with suppress(Forbidden, InvalidInput, NotFound):
                domain = domain_xml.merge(domain, claim.uuid, claim.name, self._hostdevs(claim))
        return domain_xml.merge(merge_guest(domain, guest, live=live), claim.uuid, claim.name, hostdevs)

    def _hostdevs(self, end: ClaimView | MoveView) -> list[Hostdev]:
        if not end.host or not end.devices:
            return domain_xml.hostdevs_for(end.devices, [])
        host = self._call(GET_HOST, name=end.host)
        return domain_xml.hostdevs_for(end.devices, host.cards, host.iommu_groups)

    def evidence(self, host: str) -> Evidence:
        """Which domain holds which device, as the host's agent last reported."""
        return self._call(GET_EVIDENCE, name=host)

    def adopt(self, host: str, vms: Iterable[Adoptee | Data], *, dry_run: bool = False) -> list[ClaimView]:
        """Make active claims for VMs that exist, whether or not they fit. Asking again is harmless."""
        return self._call(ADOPT, {"claims": list(vms)}, name=host, dry_run=dry_run).claims

    def orders(self, host: str, *, after: str | None = None, wait: float = 0, alive: bool = False) -> Orders:
        """For an agent: the host's claims and released devices, once their version differs from `after`."""
        return self._call(GET_ORDERS, query={"after": after, "wait": wait, "alive": alive}, name=host)

    def report(self, host: str, report: Report | Data) -> None:
        """For an agent: say what is on the host."""
        self._call(REPORT, report, name=host)

    def findings(self) -> list[FindingView]:
        """Where the claims and the agents' reports disagree, and the hard rules that stand broken."""
        return self.audit().findings

    def audit(self) -> FindingList:
        """The findings, and what could not be checked for lack of evidence."""
        return self._call(LIST_FINDINGS)


def _guest_of(end: ClaimView | MoveView) -> GuestView:
    size = size_of_amounts(end.resources)
    return end.guest or GuestView(vcpus=size.vcpus, memory_mb=size.memory_mb)

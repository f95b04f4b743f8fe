"""The ledger against what the agents report."""

from collections.abc import Iterator

from earmark.core.findings.addresses import Addresses
from earmark.core.findings.broken import broken_rules
from earmark.core.findings.devices import describe, present, shared_devices, shown
from earmark.core.findings.finding import Finding
from earmark.core.model import Claim, Device, Evidence, Fleet, Host, SeenDevice, SeenDomain
from earmark.core.model.iommu import attached_with
from earmark.core.model.locality import GuestSize, excess_words, size_held

# A claim that changed more recently may be ahead of its host's report.
SETTLING_SECONDS = 120
_HOSTS_NAMED = 5


def reconcile_fleet(fleet: Fleet, now: float) -> list[Finding]:
    findings = list(broken_rules(fleet))
    reports = _Reports(fleet, now)
    for host, report in reports.by_root.values():
        findings += shared_devices(report, stopped_too=not host.record.native)
        if host.record.native:
            findings += reports.about_domains(host, report)
            findings += reports.about_claims(host)
        else:
            findings += reports.about_novas_domains(host, report)
    return findings


def unchecked(fleet: Fleet, now: float) -> list[str]:
    """What `reconcile_fleet` had no evidence for, so that no findings are not taken for no faults."""
    reports = _Reports(fleet, now)
    hosts = [host for host in fleet.hosts() if not host.root.shares]
    unseen = [host for host in hosts if host.uuid not in reports.by_root]
    causes = {
        "No agent has reported from them": [host.name for host in unseen if host.name not in fleet.evidence],
        "They are silent or down": [host.name for host in unseen if host.name in fleet.evidence],
    }
    notes = [
        f"What runs on {len(names):,} of {len(hosts):,} hosts was not checked ({_some(names)}). {cause}."
        for cause, names in causes.items()
        if names
    ]
    if consumers := sum(not claim.native for claim in fleet.claims.values()):
        notes.append(
            f"OpenStack's consumers ({consumers:,}) were not compared with Nova's servers. "
            "`earmark audit --os-cloud NAME` does that."
        )
    judged = {claim.uuid: claim for root in reports.by_root for claim in fleet.claims_on(root)}
    if recent := sum(not reports.is_settled(claim) for claim in judged.values()):
        notes.append(
            f"Claims that changed in the last {SETTLING_SECONDS} seconds ({recent:,}) were not checked, "
            "as a report may lag behind them."
        )
    return notes


def _some(names: list[str]) -> str:
    return ", ".join(sorted(names)[:_HOSTS_NAMED]) + (", ..." if len(names) > _HOSTS_NAMED else "")


class _Reports:
    """The last report of a host that is silent or down proves nothing, so it is left out."""

    def __init__(self, fleet: Fleet, now: float) -> None:
        self._fleet = fleet
        self._now = now
        self.by_root: dict[str, tuple[Host, Evidence]] = {}
        self._domains: dict[str, dict[str, SeenDomain]] = {}  # claim -> root -> domain
        for name, report in sorted(fleet.evidence.items()):
            host = fleet.host_named(name)
            if host is None or host.record.state == "down" or (host.agent and host.agent.silent):
                continue
            self.by_root[host.uuid] = host, report
            for domain in sorted(report.domains, key=lambda domain: domain.running):
                self._domains.setdefault(domain.claim or domain.uuid, {})[host.uuid] = domain

    def is_settled(self, claim: Claim) -> bool:
        return self._now - claim.updated_at >= SETTLING_SECONDS

    def about_domains(self, host: Host, report: Evidence) -> Iterator[Finding]:
        """Running domains that have no claim here."""
        for domain in (domain for domain in report.domains if domain.running):
            claim = self._fleet.claims.get(domain.claim or domain.uuid)
            proof = shown(host.name, domain)
            if claim is None and domain.claim is not None:
                detail = (
                    f"The domain {domain.name} runs under the claim {domain.claim}, which does not exist."
                )
                repair = "Stop it, make a claim for it on this host, and start it again."
                yield Finding("missing", detail, host.name, None, proof, repair)
            elif claim is None:
                for device in _on_our_cards(host, domain):
                    detail = f"The domain {domain.name} has the {describe(device)}, and no claim."
                    repair = "Give it a claim, or take the card out of the host's record."
                    yield Finding("not_claimed", detail, host.name, None, proof, repair)
            elif self.is_settled(claim) and host not in (homes := self._fleet.hosts_of(claim)):
                detail = f"It runs on {host.name}, and is charged to {' and '.join(s.name for s in homes)}."
                repair = f"Move the claim to {host.name} and confirm the move, or move the VM back."
                yield Finding("wrong_provider", detail, host.name, claim.label, proof, repair)

    def about_claims(self, host: Host) -> Iterator[Finding]:
        for claim in self._fleet.claims_on(host.uuid):
            if claim.holding.host != host.uuid or claim.state == "held" or not self.is_settled(claim):
                continue
            domains = self._domains.get(claim.uuid, {})
            here = domains.get(host.uuid)
            if claim.move is not None:
                yield from self._about_move(host, claim, claim.move.holding.host, domains)
            elif here is not None and here.running:
                yield from _about_devices(host, claim, here)
                yield from _about_size(host, claim, here)
            elif here is None and not any(domain.running for domain in domains.values()):
                detail = f"It is {claim.state}, and its host has no domain for it."
                proof = f"The agent of {host.name} reports no domain that names the claim {claim.uuid}."
                repair = "If its VM is gone for good, release the claim."
                yield Finding("orphaned", detail, host.name, claim.label, proof, repair)

    def _about_move(
        self, host: Host, claim: Claim, target: str | None, domains: dict[str, SeenDomain]
    ) -> Iterator[Finding]:
        running = [root for root, domain in domains.items() if domain.running]
        if target is not None and target != host.uuid and running == [target]:
            name = self._fleet.host(target).name
            detail = f"It has arrived on {name}, and its move still holds {host.name}."
            proof = f"{shown(name, domains[target])} It does not run on {host.name}."
            yield Finding("leaked_by_migration", detail, host.name, claim.label, proof, "Confirm the move.")

    def about_novas_domains(self, host: Host, report: Evidence) -> Iterator[Finding]:
        """Only Nova knows its tasks and flavors: `earmark audit --os-cloud` can say more."""
        holders = self._fleet.holders
        addresses = Addresses(host.providers)
        for domain in (domain for domain in report.domains if domain.running):
            claim = self._fleet.claims.get(domain.uuid)
            if claim is not None and not self.is_settled(claim):
                continue
            for device in present(domain):
                provider = addresses.provider_of(device)
                claims = (
                    (self._fleet.claims[uuid] for uuid in holders.get(provider.uuid, ())) if provider else ()
                )
                if provider is not None and not any(each.member == domain.uuid for each in claims):
                    detail = f"It has the {describe(device)}, and holds nothing of {provider.name}."
                    repair = "Run `earmark heal` with this host's evidence."
                    yield Finding(
                        "not_claimed", detail, host.name, domain.uuid, shown(host.name, domain), repair
                    )


def _on_our_cards(host: Host, domain: SeenDomain) -> list[SeenDevice]:
    """VMs are often given a NIC by hand, which harms no claim: the agent offers none that is in use."""
    grouped = {address for group in host.record.iommu_groups for address in group}
    cards = {card.address for card in host.cards} | grouped
    nics = host.record.topology.nics if host.record.topology else ()
    remnants = host.agent.remnants if host.agent else ()
    by_hand = {r.device.address for r in remnants if r.state == "foreign" and r.device.card in nics}
    return [device for device in domain.devices if device.card in cards and device.address not in by_hand]


def _is(seen: SeenDevice, device: Device) -> bool:
    return seen.uuid == device.uuid if seen.kind == "mdev" else (seen.address or seen.card) == device.address


def _goes_with(host: Host, seen: SeenDevice, device: Device) -> bool:
    return seen.address in attached_with(host.record.iommu_groups, device.address)


def _about_size(host: Host, claim: Claim, domain: SeenDomain) -> Iterator[Finding]:
    if excess := excess_words(GuestSize(domain.vcpus, domain.memory_mb), size_held(claim.holding)):
        detail = f"Its domain is larger than it is: {excess}."
        proof = f"{host.name} shows {domain.name} with {domain.vcpus} vCPUs and {domain.memory_mb} MiB."
        repair = (
            "Resize the claim, or give the domain the claim's size with `earmark xml --into` and restart it."
        )
        yield Finding("wrong_amount", detail, host.name, claim.label, proof, repair)


def _about_devices(host: Host, claim: Claim, domain: SeenDomain) -> Iterator[Finding]:
    proof = shown(host.name, domain)
    restart = "Stop the VM and start it again, so that it gets the devices of its claim."
    for device in claim.holding.devices:
        seen = next((seen for seen in present(domain) if _is(seen, device)), None)
        own = f"{device.profile} on card {device.card}"
        if seen is None and any(_goes_with(host, other, device) for other in present(domain)):
            continue
        if seen is None:
            yield Finding(
                "not_attached", f"It runs without its {own}.", host.name, claim.label, proof, restart
            )
        elif seen.card != device.card:
            detail = f"Its {own} is on card {seen.card}."
            yield Finding("wrong_provider", detail, host.name, claim.label, proof, restart)
        elif seen.kind != "card" and seen.profile not in (None, device.profile):
            detail = f"Its {own} is a {seen.profile}."
            yield Finding("wrong_amount", detail, host.name, claim.label, proof, restart)
    for seen in _on_our_cards(host, domain):
        if not any(_is(seen, device) or _goes_with(host, seen, device) for device in claim.holding.devices):
            detail = f"It has the {describe(seen)}, which its claim does not."
            yield Finding("not_claimed", detail, host.name, claim.label, proof, "Detach that device.")

"""The ledger against what the agents report."""

from collections.abc import Iterator

from earmark.model import Claim, Device, Evidence, Fleet, SeenDevice, SeenDomain, Site
from earmark.reconcile.atlas import Addresses
from earmark.reconcile.attachments import describe, present, shared_devices, shown
from earmark.reconcile.broken import broken_rules
from earmark.reconcile.findings import Finding

# A claim that changed more recently may be ahead of its host's report.
SETTLING_SECONDS = 120


def reconcile_fleet(fleet: Fleet, now: float) -> list[Finding]:
    findings = list(broken_rules(fleet))
    witnesses = _Witnesses(fleet, now)
    for site, report in witnesses.reports.values():
        findings += shared_devices(report, stopped_too=not site.host.native)
        if site.host.native:
            findings += witnesses.about_domains(site, report)
            findings += witnesses.about_claims(site)
        else:
            findings += witnesses.about_novas_domains(site, report)
    return findings


class _Witnesses:
    """The last report of a host that is silent or down proves nothing, so it is left out."""

    def __init__(self, fleet: Fleet, now: float) -> None:
        self._fleet = fleet
        self._now = now
        self.reports: dict[str, tuple[Site, Evidence]] = {}
        self._domains: dict[str, dict[str, SeenDomain]] = {}  # claim -> root -> domain
        for name, report in sorted(fleet.table(Evidence).items()):
            site = fleet.site_named(name)
            if site is None or site.host.state == "down" or (site.agent and site.agent.silent):
                continue
            self.reports[site.uuid] = site, report
            for domain in sorted(report.domains, key=lambda domain: domain.running):
                self._domains.setdefault(domain.claim or domain.uuid, {})[site.uuid] = domain

    def _is_settled(self, claim: Claim) -> bool:
        return self._now - claim.updated_at >= SETTLING_SECONDS

    def about_domains(self, site: Site, report: Evidence) -> Iterator[Finding]:
        """Running domains that have no claim here."""
        for domain in (domain for domain in report.domains if domain.running):
            claim = self._fleet.claims.get(domain.claim or domain.uuid)
            proof = shown(site.name, domain)
            if claim is None and domain.claim is not None:
                detail = (
                    f"The domain {domain.name} runs under the claim {domain.claim}, which does not exist."
                )
                repair = "Stop it, make a claim for it on this host, and start it again."
                yield Finding("missing", detail, site.name, None, proof, repair)
            elif claim is None:
                for device in _on_our_cards(site, domain):
                    detail = f"The domain {domain.name} has the {describe(device)}, and no claim."
                    repair = "Give it a claim, or take the card out of the host's record."
                    yield Finding("not_claimed", detail, site.name, None, proof, repair)
            elif self._is_settled(claim) and site not in (homes := self._fleet.sites_of(claim)):
                detail = f"It runs on {site.name}, and is charged to {' and '.join(s.name for s in homes)}."
                repair = f"Move the claim to {site.name} and confirm the move, or move the VM back."
                yield Finding("wrong_provider", detail, site.name, claim.label, proof, repair)

    def about_claims(self, site: Site) -> Iterator[Finding]:
        for claim in self._fleet.claims_on(site.uuid):
            if claim.holding.host != site.uuid or claim.state == "held" or not self._is_settled(claim):
                continue
            domains = self._domains.get(claim.uuid, {})
            here = domains.get(site.uuid)
            if claim.move is not None:
                yield from self._about_move(site, claim, claim.move.holding.host, domains)
            elif here is not None and here.running:
                yield from _about_devices(site, claim, here)
            elif here is None and not any(domain.running for domain in domains.values()):
                detail = f"It is {claim.state}, and its host has no domain for it."
                proof = f"The agent of {site.name} reports no domain that names the claim {claim.uuid}."
                repair = "If its VM is gone for good, release the claim."
                yield Finding("orphaned", detail, site.name, claim.label, proof, repair)

    def _about_move(
        self, site: Site, claim: Claim, target: str | None, domains: dict[str, SeenDomain]
    ) -> Iterator[Finding]:
        running = [root for root, domain in domains.items() if domain.running]
        if target is not None and target != site.uuid and running == [target]:
            name = self._fleet.site(target).name
            detail = f"It has arrived on {name}, and its move still holds {site.name}."
            proof = f"{shown(name, domains[target])} It does not run on {site.name}."
            yield Finding("leaked_by_migration", detail, site.name, claim.label, proof, "Confirm the move.")

    def about_novas_domains(self, site: Site, report: Evidence) -> Iterator[Finding]:
        """Only Nova knows its tasks and flavors: `earmark audit --os-cloud` can say more."""
        holders, addresses = self._fleet.holders, Addresses(site.providers)
        for domain in (domain for domain in report.domains if domain.running):
            claim = self._fleet.claims.get(domain.uuid)
            if claim is not None and not self._is_settled(claim):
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
                        "not_claimed", detail, site.name, domain.uuid, shown(site.name, domain), repair
                    )


def _on_our_cards(site: Site, domain: SeenDomain) -> list[SeenDevice]:
    cards = {card.address for card in site.cards}
    return [device for device in domain.devices if device.card in cards]


def _is(seen: SeenDevice, device: Device) -> bool:
    return seen.uuid == device.uuid if seen.kind == "mdev" else (seen.address or seen.card) == device.address


def _about_devices(site: Site, claim: Claim, domain: SeenDomain) -> Iterator[Finding]:
    proof = shown(site.name, domain)
    restart = "Stop the VM and start it again, so that it gets the devices of its claim."
    for device in claim.holding.devices:
        seen = next((seen for seen in present(domain) if _is(seen, device)), None)
        own = f"{device.profile} on card {device.card}"
        if seen is None:
            yield Finding(
                "not_attached", f"It runs without its {own}.", site.name, claim.label, proof, restart
            )
        elif seen.card != device.card:
            detail = f"Its {own} is on card {seen.card}."
            yield Finding("wrong_provider", detail, site.name, claim.label, proof, restart)
        elif seen.kind != "card" and seen.profile not in (None, device.profile):
            detail = f"Its {own} is a {seen.profile}."
            yield Finding("wrong_amount", detail, site.name, claim.label, proof, restart)
    for seen in _on_our_cards(site, domain):
        if not any(_is(seen, device) for device in claim.holding.devices):
            detail = f"It has the {describe(seen)}, which its claim does not."
            yield Finding("not_claimed", detail, site.name, claim.label, proof, "Detach that device.")
